package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const stdinPath = "-"

// checkPaths refuses a file that would count twice, or that the page would overwrite.
func checkPaths(paths []string, page string) error {
	if i := slices.Index(paths, stdinPath); i >= 0 && slices.Contains(paths[i+1:], stdinPath) {
		return errors.New("standard input is given twice")
	}
	if page == stdinPath {
		return errors.New("--html needs a file, as standard output has the report; name one")
	}
	var seen []os.FileInfo
	for i, path := range append(slices.Clip(paths), page) {
		info, _ := os.Stat(path) // opening it reports any error
		if first := slices.IndexFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }); first >= 0 {
			if i == len(paths) {
				return fmt.Errorf("--html would overwrite %s; name another file", paths[first])
			}
			return fmt.Errorf("%s and %s are the same file; give it once", paths[first], path)
		}
		seen = append(seen, info)
	}
	return nil
}

// An input is a log's bytes.
type input struct {
	name   string
	reader io.Reader
	file   *os.File // nil for standard input
}

type inputs []input

// openInputs returns those that it has opened even with an error.
func openInputs(paths []string, stdin io.Reader) (opened inputs, _ error) {
	for _, path := range paths {
		if path == stdinPath {
			opened = append(opened, input{name: "standard input", reader: stdin})
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return opened, err
		}
		opened = append(opened, input{path, file, file})
	}
	return opened, nil
}

func (ins inputs) close() {
	for _, in := range ins {
		if in.file != nil {
			in.file.Close()
		}
	}
}

// size returns how many bytes there are to read, or -1 if that is not known.
func (ins inputs) size() (total int64) {
	for _, in := range ins {
		info, err := in.file.Stat() // a nil file gives an error
		if err != nil || !info.Mode().IsRegular() {
			return -1
		}
		total += info.Size()
	}
	return total
}

// showProgress draws a bar while the inputs are read, if w is a terminal.
func (ins inputs) showProgress(w io.Writer) (erase func()) {
	size := ins.size()
	if size == 0 || !isTerminal(w) {
		return func() {}
	}
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription("replaying"),
		progressbar.OptionSetWidth(25),
		progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
	for i := range ins {
		ins[i].reader = io.TeeReader(ins[i].reader, progress{bar})
	}
	return func() { _ = bar.Finish() }
}

// progress keeps a bar's errors from ending a replay. A log that is still being
// written, for one, runs past its bar's end.
type progress struct{ bar *progressbar.ProgressBar }

func (p progress) Write(b []byte) (int, error) {
	_ = p.bar.Add(len(b))
	return len(b), nil
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
