package replay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

const historyBuffer = 256 << 10

// A history keeps a rule's uses, so that limits can be tried on them once it is
// known which are worth trying. A use takes about 12 bytes: a digest, a time and
// a status. What does not fit in the buffer goes to a temporary file.
type history struct {
	buffer []byte
	file   *os.File
	size   int64 // of the file
	last   int64 // the time of the last use
	err    error
}

func (h *history) add(u *use) {
	if h.err != nil {
		return
	}
	h.buffer = binary.LittleEndian.AppendUint64(h.buffer, u.client)
	h.buffer = binary.LittleEndian.AppendUint16(h.buffer, uint16(u.status))
	h.buffer = binary.AppendUvarint(h.buffer, uint64(u.now-h.last))
	if h.last = u.now; len(h.buffer) >= historyBuffer {
		h.err = h.flush()
	}
}

func (h *history) flush() (err error) {
	if h.file == nil {
		if h.file, err = os.CreateTemp("", "sluice-replay-"); err != nil {
			return err
		}
		_ = os.Remove(h.file.Name()) // so that an interrupt leaves nothing; on Windows, close does it
	}
	n, err := h.file.Write(h.buffer)
	h.buffer, h.size = h.buffer[:0], h.size+int64(n)
	return err
}

// each visits the uses in order.
func (h *history) each(visit func(*use)) error {
	if h.err != nil {
		return h.err
	}
	const fixed = 8 + 2
	r := bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(h.file, 0, h.size), bytes.NewReader(h.buffer)), 64<<10)
	for u := new(use); ; {
		b, err := r.Peek(fixed + binary.MaxVarintLen64)
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case len(b) <= fixed:
			return nil
		}
		gap, n := binary.Uvarint(b[fixed:])
		u.client, u.status, u.now = binary.LittleEndian.Uint64(b), int(binary.LittleEndian.Uint16(b[8:])), u.now+int64(gap)
		_, _ = r.Discard(fixed + n) // they have been peeked at
		visit(u)
	}
}

func (h *history) close() {
	if h.file != nil {
		h.file.Close()
		_ = os.Remove(h.file.Name())
	}
}
