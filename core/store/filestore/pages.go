package filestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
)

// bbolt trusts every page but its first two. On a damaged one it can fault, loop or use
// up the memory, none of which a caller can recover from. So the pages are checked here
// before bbolt follows them. This is their layout in bbolt's format 2, its only one.
const (
	boltMagic = 0xED0CDAED

	pageHead    = 16 // its number (8), kind (2), count of elements (2) and of further pages (4)
	elementSize = 16
	bucketHead  = 16 // its root page (8), or 0 if that follows, and a sequence number (8)

	// Where the fields of the first two pages are.
	metaMagic, metaPageSize, metaRoot       = 16, 24, 32
	metaFreelist, metaEnd, metaID, metaSize = 48, 56, 64, 80

	branchPage, leafPage, freelistPage = 1, 2, 16

	isBucket   = 1 // the flag of a leaf's element
	noFreelist = math.MaxUint64
	maxDepth   = 64
)

var native = binary.NativeEndian

// checkStart returns an error if the file is not bbolt's, or is too short for bbolt to open safely.
func checkStart(path string) error {
	const smallestPage = 1024
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	meta, err := io.ReadAll(io.LimitReader(f, metaSize))
	if err != nil {
		return err
	}
	if len(meta) < metaMagic+4 || native.Uint32(meta[metaMagic:]) != boltMagic {
		return errForeign
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil && (size%smallestPage != 0 || size < 4*int64(native.Uint32(meta[metaPageSize:]))) {
		return damaged("it has been cut short")
	}
	return err
}

// A pageChecker checks that each page of a file is well formed, and has exactly one use.
type pageChecker struct {
	file     *os.File
	pageSize uint64
	used     []bool
	err      error // from reading
}

// checkPages checks the database as of the transaction with the given id.
func checkPages(f *os.File, pageSize int, id uint64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	meta := make([]byte, metaSize)
	if _, err := f.ReadAt(meta, int64(id%2)*int64(pageSize)); err != nil {
		return err
	}
	end, freelist := native.Uint64(meta[metaEnd:]), native.Uint64(meta[metaFreelist:])
	switch {
	case native.Uint64(meta[metaID:]) != id || end < 2:
		return damaged("its first pages are out of order")
	case end > uint64(info.Size())/uint64(pageSize):
		return damaged("it has been cut short")
	case freelist == noFreelist:
		return errForeign
	}
	c := &pageChecker{file: f, pageSize: uint64(pageSize), used: make([]bool, end)}
	sound := c.use(0) && c.use(1) && c.freelist(freelist) && c.tree(native.Uint64(meta[metaRoot:]), nil, 0)
	if c.err != nil && !errors.Is(c.err, io.EOF) {
		return c.err
	}
	if !sound {
		return damaged("a page is malformed")
	}
	return nil
}

func (c *pageChecker) use(id uint64) bool {
	if id >= uint64(len(c.used)) || c.used[id] {
		return false
	}
	c.used[id] = true
	return true
}

// read returns a page with those that it runs on into, or nil.
func (c *pageChecker) read(id uint64) []byte {
	head := make([]byte, pageHead)
	if !c.use(id) {
		return nil
	}
	if _, c.err = c.file.ReadAt(head, int64(id*c.pageSize)); c.err != nil || native.Uint64(head) != id {
		return nil
	}
	further := uint64(native.Uint32(head[12:]))
	for n := range further {
		if !c.use(id + 1 + n) {
			return nil
		}
	}
	page := make([]byte, (1+further)*c.pageSize)
	if _, c.err = c.file.ReadAt(page, int64(id*c.pageSize)); c.err != nil {
		return nil
	}
	return page
}

func (c *pageChecker) freelist(id uint64) bool {
	page := c.read(id)
	if page == nil || native.Uint16(page[8:]) != freelistPage {
		return false
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHead:]
	if count == math.MaxUint16 { // The true count comes first.
		count, ids = native.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		return false
	}
	for n := range count {
		if !c.use(native.Uint64(ids[8*n:])) {
			return false
		}
	}
	return true
}

// tree checks a page and all beneath it. Its first key must be first, unless that is nil.
func (c *pageChecker) tree(id uint64, first []byte, depth int) bool {
	return c.node(c.read(id), first, depth)
}

func (c *pageChecker) node(page, first []byte, depth int) bool {
	if len(page) < pageHead || depth > maxDepth {
		return false
	}
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHead+count*elementSize > len(page) {
		return false
	}
	var last []byte
	for n := range count {
		element := page[pageHead+n*elementSize:]
		field := func(i int) uint64 { return uint64(native.Uint32(element[4*i:])) }
		at, keySize, valueSize := field(0), field(1), uint64(0)
		if kind == leafPage {
			at, keySize, valueSize = field(1), field(2), field(3)
		}
		if at+keySize+valueSize > uint64(len(element)) {
			return false
		}
		key, value := element[at:][:keySize], element[at+keySize:][:valueSize]
		switch {
		case bytes.Compare(key, last) <= 0, n == 0 && first != nil && !bytes.Equal(key, first):
			return false
		case kind == branchPage && !c.tree(native.Uint64(element[8:]), key, depth+1):
			return false
		case kind == leafPage && field(0)&isBucket != 0 && !c.bucket(value, depth+1):
			return false
		}
		last = key
	}
	return true
}

func (c *pageChecker) bucket(value []byte, depth int) bool {
	if len(value) < bucketHead {
		return false
	}
	if root := native.Uint64(value); root != 0 {
		return c.tree(root, nil, depth)
	}
	page := value[bucketHead:]
	return len(page) >= pageHead && native.Uint16(page[8:]) == leafPage && c.node(page, nil, depth)
}
