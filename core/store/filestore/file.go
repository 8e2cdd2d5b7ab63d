package filestore

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/core/store/driver"
)

const ownerOnly = 0o600

var errForeign = errors.New("the file is not one of Sluice's, or its start has been overwritten; give the store a path of its own")

func damaged(why string) error {
	return fmt.Errorf("%w: %s; restore it from a backup, or remove it to count afresh", ErrDamaged, why)
}

// A file is an open and locked database. One goroutine at a time may use it.
type file struct {
	path   string // absolute
	db     *bbolt.DB
	os     *os.File // beneath db
	secret driver.Secret
	header header // as it was when the file was opened
	broken error  // set once bbolt has panicked, after which it may hold its own locks
}

// openFile opens the file, and gives it a header if it has nothing in it.
func openFile(path string, secret driver.Secret) (_ *file, err error) {
	if path == "" {
		return nil, errors.New("the path is empty")
	}
	f := &file{secret: secret}
	if f.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	switch info, err := os.Stat(f.path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > 0:
		// To open a file for writing, bbolt trusts its pages and may change it.
		if err := f.inspect(); err != nil {
			return nil, err
		}
	}
	if err := f.open(false); err != nil {
		return nil, err
	}
	isNew, err := f.readHeader()
	if isNew {
		err = f.create()
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *file) open(readOnly bool) (err error) {
	wasEmpty := false
	f.db, err = bbolt.Open(f.path, ownerOnly, &bbolt.Options{
		ReadOnly: readOnly, FreelistType: bbolt.FreelistMapType,
		Timeout: time.Nanosecond, // Zero would wait for the lock for ever.
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			if f.os, err = os.OpenFile(name, flag, mode); err != nil {
				return nil, err
			}
			info, err := f.os.Stat()
			wasEmpty = err == nil && info.Size() == 0
			return f.os, nil
		},
	})
	_, isIO := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bbolt.ErrTimeout):
		return ErrInUse
	case isIO && wasEmpty:
		// A full disk has cut the first pages short, and they would pass for damage.
		return errors.Join(err, os.Truncate(f.path, 0))
	case isIO || !readOnly:
		return err
	}
	return damaged(err.Error())
}

// inspect checks, with no way to write, that the file is sound and that this release can read it.
func (f *file) inspect() (err error) {
	if err := checkStart(f.path); err != nil {
		return err
	}
	if err := f.open(true); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	var id int
	if err := f.db.View(func(tx *bbolt.Tx) error { id = tx.ID(); return nil }); err != nil {
		return err
	}
	if err := checkPages(f.os, f.db.Info().PageSize, uint64(id)); err != nil {
		return err
	}
	_, err = f.readHeader()
	return err
}

// readHeader sets f.header, unless nothing has ever been written to the database.
func (f *file) readHeader() (isNew bool, err error) {
	err = f.db.View(func(tx *bbolt.Tx) error {
		main := tx.Bucket([]byte(mainBucket))
		if main == nil {
			if isNew = tx.ID() <= 1; isNew {
				return nil
			}
			return errForeign
		}
		switch version, err := strconv.Atoi(string(main.Get([]byte(formatKey)))); {
		case err != nil || version < 1:
			return damaged("it names no format")
		case version > formatVersion:
			return fmt.Errorf("the file has format %d, from a later release of Sluice, and this one reads only format %d; upgrade Sluice", version, formatVersion)
		case !f.header.decode(main.Get([]byte(headerKey))):
			return damaged("its header has a wrong checksum")
		case f.header.Check != f.secret.Encrypt(f.header.Seed):
			return errors.New("Config.Secret is not the one that the file was made with; give that one, or remove the file to count afresh")
		}
		return nil
	})
	return isNew, err
}

func (f *file) create() error {
	_, _ = rand.Read(f.header.Seed[:]) // It never fails.
	f.header.Check = f.secret.Encrypt(f.header.Seed)
	err := f.db.Update(func(tx *bbolt.Tx) error {
		for _, name := range append([]string{mainBucket}, dataBuckets...) {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		main := tx.Bucket([]byte(mainBucket))
		return cmp.Or(main.Put([]byte(formatKey), []byte(strconv.Itoa(formatVersion))), main.Put([]byte(headerKey), f.header.encode()))
	})
	// The file's name must outlive a power cut too. Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return err
}

// read checks the file's checksums, and then calls visit with each entry of the data buckets, in order.
// The entry is valid only during the call, and visit reports whether it is well formed.
func (f *file) read(visit func(bucket string, key, value []byte) bool) error {
	return f.db.View(func(tx *bbolt.Tx) error {
		each := func(visit func(bucket string, key, value []byte) bool) error {
			for _, name := range dataBuckets {
				bucket := tx.Bucket([]byte(name))
				if bucket == nil {
					return damaged("it has lost its " + name)
				}
				cursor := bucket.Cursor()
				for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
					if !visit(name, key, value) {
						return damaged("one of its " + name + " is malformed")
					}
				}
			}
			return nil
		}
		var sum uint64
		err := each(func(bucket string, key, value []byte) bool {
			sum += checksum(bucket, key, value)
			return true
		})
		if err == nil && sum != f.header.Sum {
			err = damaged("its contents have a wrong checksum")
		}
		if err != nil {
			return err
		}
		return each(visit)
	})
}

// restrict takes away any access but the owner's, which a file that was made or copied by hand may have.
func (f *file) restrict() error {
	info, err := f.os.Stat()
	if err != nil || info.Mode().Perm()&^ownerOnly == 0 {
		return err
	}
	return f.os.Chmod(ownerOnly)
}

// A change is a transaction that keeps the header's sum true. It stops at its first error.
type change struct {
	tx  *bbolt.Tx
	sum uint64
	err error
}

// set puts value under key, or deletes the key if value is nil.
func (c *change) set(bucket string, key, value []byte) {
	if c.err != nil {
		return
	}
	b := c.tx.Bucket([]byte(bucket))
	if old := b.Get(key); old != nil {
		c.sum -= checksum(bucket, key, old)
	}
	if value == nil {
		c.err = b.Delete(key)
		return
	}
	c.sum += checksum(bucket, key, value)
	c.err = b.Put(key, value)
}

// update makes all of a change durable, or none of it.
func (f *file) update(now int64, write func(*change)) (err error) {
	if err := cmp.Or(f.broken, f.checkInPlace()); err != nil {
		return err
	}
	// bbolt reads through a mapping, which faults if another program cuts the file short.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.broken = fmt.Errorf("%w: it has been changed while it was open (%v)", ErrDamaged, cause)
			err = f.broken
		}
	}()
	return f.db.Update(func(tx *bbolt.Tx) error {
		// The header is read again, as a commit that has failed may still have taken effect.
		var h header
		main := tx.Bucket([]byte(mainBucket))
		if !h.decode(main.Get([]byte(headerKey))) {
			return damaged("its header has a wrong checksum")
		}
		c := &change{tx: tx, sum: h.Sum}
		write(c)
		h.Sum, h.SavedAt = c.sum, now
		return cmp.Or(c.err, main.Put([]byte(headerKey), h.encode()))
	})
}

// checkInPlace returns an error if the next Open would not find this file.
func (f *file) checkInPlace() error {
	there, err := os.Stat(f.path)
	if err != nil {
		return err
	}
	if open, err := f.os.Stat(); err != nil || os.SameFile(open, there) {
		return err
	}
	return errors.New("another file has taken its place")
}

func (f *file) close() error {
	if f.broken != nil {
		return f.os.Close()
	}
	return f.db.Close()
}
