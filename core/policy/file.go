package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core"
)

// A File is a policy file and the gate that enforces it. It is safe for
// concurrent use, and has nothing to close.
type File struct {
	name   string // name is the path as it was given, for messages.
	path   string // path is absolute, since the process may change directory.
	config Config
	gate   *core.Gate

	succeeded, failed atomic.Uint64

	// mu is held from reading the file to applying it, so that older contents never replace newer
	// contents.
	mu      sync.Mutex
	inForce version
	tried   snapshot // The last reload has read this, whether or not it succeeded.
}

// A snapshot is the result of reading the file.
type snapshot struct {
	data []byte
	err  error
}

func (s snapshot) equal(other snapshot) bool {
	return bytes.Equal(s.data, other.data) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

// Open reads the file at path, makes a limiter and a gate from the file, and logs the rules in force.
// If the file is not valid, the error has a line for each problem:
//
//	limits.yaml:14: rule "login": burst needs strategy token-bucket, but this rule is sliding-window
func Open(path string, config Config) (*File, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	f := &File{name: path, config: config.clone(), tried: snapshot{data: data}}
	f.path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := f.parse(data)
	settings, err := d.limiterConfig()
	if err != nil {
		return nil, err
	}
	limiter, err := core.New(settings)
	if err != nil {
		return nil, err
	}
	f.gate, err = limiter.Gate()
	if err != nil {
		return nil, err
	}
	if err := f.apply(d, data, "sluice: policy loaded"); err != nil {
		return nil, err
	}
	return f, nil
}

// Gate returns the gate, for an adapter's FromGate. It is the same gate after a
// reload. Its Limiter method gives the limiter, which other gates may share.
func (f *File) Gate() *core.Gate { return f.gate }

// Reloads returns how many reloads have succeeded and failed since [Open]. [File.Watch] reloads once
// for each change of the file.
func (f *File) Reloads() (succeeded, failed uint64) { return f.succeeded.Load(), f.failed.Load() }

// Reload reads the file now, and swaps the gate's rules and lists at once, as
// [core.Gate.Update] does: counts carry over and no request is dropped.
//
// Reload returns an error and changes nothing if the file is not valid, changes a setting of the
// limiter, or is cut short. A file counts as cut short if it matches the policy in force up to the
// middle of a line and ends there, or if it lacks the last line "..." which that policy has. A failure
// is logged once for the same contents.
func (f *File) Reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.read()
	return f.reload(s, f.parse(s.data))
}

func (f *File) read() snapshot {
	data, err := readFile(f.path)
	return snapshot{data, err}
}

func (f *File) parse(data []byte) *draft {
	return parse(&reader{path: f.name, config: &f.config}, data)
}

// reload puts d, which is parsed from s, in force.
func (f *File) reload(s snapshot, d *draft) error {
	repeated := s.equal(f.tried)
	f.tried = s
	err := s.err
	if err == nil {
		f.inForce.checkSuccessor(d, s.data)
		err = f.apply(d, s.data, "sluice: policy reloaded")
	}
	if err == nil {
		f.succeeded.Add(1)
		return nil
	}
	if !repeated {
		f.logger().Error("sluice: policy not reloaded; the old rules stay in force", "file", f.name, "error", err)
	}
	f.failed.Add(1)
	return err
}

// apply puts d in force and logs its rules, unless d has validation errors.
func (f *File) apply(d *draft, data []byte, message string) error {
	if d.count == 0 {
		// A rule's name may still clash with a rule in another of the limiter's gates.
		d.report(f.gate.Update(d.Policy), d.rules)
	}
	if err := d.err(); err != nil {
		return err
	}
	log := f.logger().With("file", f.name)
	log.Info(message, "rules", len(d.Rules), "allow", len(d.Policy.Allow), "deny", len(d.Policy.Deny))
	for _, rule := range d.Rules {
		log.Info("sluice: rule in force", "rule", rule.Name, "says", rule.Text())
	}
	if removed := f.inForce.missingFrom(d); len(removed) > 0 {
		log.Warn("sluice: rules removed", "rules", removed)
	}
	f.inForce = version{data: data, settings: d.Limiter, rules: d.Rules, nodes: d.nodes}
	return nil
}

func (f *File) logger() *slog.Logger { return cmp.Or(f.config.Limiter.Logger, slog.Default()) }
