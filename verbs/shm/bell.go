package shm

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Values of header.asleep. Each arming has an odd number of its own.
const (
	awake = 0
	rung  = 2 // still armed, but the pipe is readable already
)

var oneRing = []byte{0}

// A rope rings a bell, from any process.
type rope struct {
	asleep *atomic.Uint32
	fd     int // the pipe's write end
}

// pull wakes the bell's owner if it is armed.
func (r rope) pull() {
	arming := r.asleep.Load()
	if arming&1 == 0 {
		return
	}
	// The write comes first, so that a process stopped between the two steps
	// cannot keep others from ringing. It fails only if the pipe is readable
	// already, or its reader is gone.
	_, _ = unix.Write(r.fd, oneRing)
	r.asleep.CompareAndSwap(arming, rung)
}

// cut reports whether the bell's owner has died or closed its device.
func (r rope) cut() bool {
	fds := []unix.PollFd{{Fd: int32(r.fd)}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&unix.POLLERR != 0
}

// A bell is what a device sleeps on: a pipe, and a shared word that says when to write to it.
type bell struct {
	rope
	writeEnd *os.File
	readEnd  int
	armed    bool
	armings  uint32
	drained  [64]byte
}

func (b *bell) open(asleep *atomic.Uint32) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return limitError("create a pipe", err)
	}
	*b = bell{rope: rope{asleep, ends[1]}, writeEnd: os.NewFile(uintptr(ends[1]), "gobtl bell"), readEnd: ends[0]}
	return nil
}

func (b *bell) arm() error {
	wasRung, err := b.drain()
	if err != nil {
		return fmt.Errorf("shm: arm: %w", err)
	}
	b.armed = true
	// Whoever wrote what was drained may be about to mark its arming as rung,
	// so that number is not used again.
	if wasRung || b.asleep.Load()&1 == 0 {
		b.armings++
		b.asleep.Store(b.armings<<1 | 1)
	}
	return nil
}

func (b *bell) drain() (wasRung bool, err error) {
	for {
		n, err := unix.Read(b.readEnd, b.drained[:])
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			return false, err
		}
		wasRung = wasRung || n > 0
		if n < len(b.drained) {
			return wasRung, nil
		}
	}
}

func (b *bell) disarm() {
	if b.armed {
		b.armed = false
		b.asleep.Store(awake)
	}
}

func (b *bell) close() error {
	b.disarm()
	return errors.Join(b.writeEnd.Close(), unix.Close(b.readEnd))
}
