package bench

import (
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/internal/mem"
)

const pageSize = 4096

// A Trial is one run of a benchmark's loop, with buffers of its own.
type Trial struct {
	Group   Group
	Size    int // of a message, in bytes
	Window  int
	Options Options

	allocated [][]byte // from Comm.Alloc
	sum       uint64   // of the bytes touched, so that reading them is not optimised away
}

// Buffer returns zeroed, page-aligned, resident memory that lasts for the trial.
func (t *Trial) Buffer(size int) ([]byte, error) {
	var whole []byte
	if padded := mem.AlignUp(size+1, pageSize) + pageSize; t.Options.Alloc {
		var err error
		if whole, err = t.Group.Comm.Alloc[byte](padded); err != nil {
			return nil, fmt.Errorf("allocate a buffer: %w", err)
		}
		t.allocated = append(t.allocated, whole)
	} else {
		whole = make([]byte, padded)
	}
	aligned := whole[-mem.Address(whole)%pageSize:]
	clear(aligned) // fresh pages are zero already, but not yet there
	return aligned[:size:size], nil
}

// messages returns a buffer for each message of a window. Unless the options
// separate them, all are the same memory.
func (t *Trial) messages() ([][]byte, error) {
	stride := 0
	if t.Options.separateBuffers() {
		stride = t.Size
	}
	buffer, err := t.Buffer(t.Size + stride*(t.Window-1))
	if err != nil {
		return nil, err
	}
	messages := make([][]byte, t.Window)
	for i := range messages {
		messages[i] = buffer[i*stride:][:t.Size]
	}
	return messages, nil
}

func (t *Trial) release() error {
	var errs []error
	for _, buffer := range t.allocated {
		errs = append(errs, t.Group.Comm.Free(buffer))
	}
	return errors.Join(errs...)
}

// produce writes to each cache line of a message, as a job that computed it would.
func produce(message []byte, iteration int) {
	for i := 0; i < len(message); i += mem.CacheLine {
		message[i] = byte(iteration)
	}
}

// consume reads each cache line of a message.
func (t *Trial) consume(message []byte) {
	var sum uint64
	for i := 0; i < len(message); i += mem.CacheLine {
		sum += uint64(message[i])
	}
	t.sum = sum
}
