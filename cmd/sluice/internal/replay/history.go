package replay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
)

const historyBuffer = 256 << 10

// A request is what is needed to decide on a logged request again.
type request struct {
	now     int64
	status  int
	plan    int // its place in the run's plans
	charges []charge
}

// A charge is the counter of one rule that a request has met.
type charge struct {
	rule   int // its tally's index
	client uint64
}

func (r *request) clientOf(rule int) (client uint64, matches bool) {
	for _, c := range r.charges {
		if c.rule == rule {
			return c.client, true
		}
	}
	return 0, false
}

// A history keeps requests, so that limits can be tried on them once it is known which are
// worth trying. A request takes about 6 bytes, and 9 for each of its rules. What does not fit
// in the buffer goes to a temporary file.
type history struct {
	buffer   []byte
	file     *os.File
	size     int64 // of the file
	last     int64 // the time of the last request
	requests int64
	err      error
}

func (h *history) add(r *request) {
	if h.err != nil || len(r.charges) == 0 {
		return
	}
	for _, n := range [...]int64{r.now - h.last, int64(r.status), int64(r.plan), int64(len(r.charges))} {
		h.buffer = binary.AppendUvarint(h.buffer, uint64(n))
	}
	for _, c := range r.charges {
		h.buffer = binary.LittleEndian.AppendUint64(binary.AppendUvarint(h.buffer, uint64(c.rule)), c.client)
	}
	h.last, h.requests = r.now, h.requests+1
	if len(h.buffer) >= historyBuffer {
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

// each visits the requests in order. visit must not keep its pointer.
func (h *history) each(visit func(*request)) error {
	in := bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(h.file, 0, h.size), bytes.NewReader(h.buffer)), 64<<10)
	err := h.err
	number := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(in)
		}
		return n
	}
	r, client := new(request), make([]byte, 8)
	for i := int64(0); i < h.requests && err == nil; i++ {
		r.now += int64(number())
		r.status, r.plan, r.charges = int(number()), int(number()), r.charges[:0]
		for range number() {
			if rule := int(number()); err == nil {
				_, err = io.ReadFull(in, client)
				r.charges = append(r.charges, charge{rule, binary.LittleEndian.Uint64(client)})
			}
		}
		if err == nil {
			visit(r)
		}
	}
	return err
}

func (h *history) close() {
	if h.file != nil {
		h.file.Close()
		_ = os.Remove(h.file.Name())
	}
}
