package shm

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

var errClosed = errors.New("the device is closed")

// An arena hands out pages of a sparse file that peers map. Free pages are
// holes, so they read as zero and cost nothing.
type arena struct {
	file   *os.File
	chunks chunks

	mu     sync.Mutex
	free   freeList
	size   int // of the file
	holds  int // the device's and its regions'; the chunks stay mapped until none is left
	closed bool
}

func newArena() (*arena, error) {
	fd, err := unix.MemfdCreate("gobtl", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, limitError("create shared memory", err)
	}
	a := &arena{file: os.NewFile(uintptr(fd), "gobtl arena"), holds: 1}
	// A file that cannot shrink cannot raise SIGBUS in those who map it.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL); err != nil {
		return nil, errors.Join(fmt.Errorf("seal shared memory: %w", err), a.close())
	}
	if err := a.grow(headerSize); err != nil {
		return nil, errors.Join(err, a.close())
	}
	a.free.take(headerSize, 1)
	return a, nil
}

// grow maps the smallest unused chunk that holds n bytes.
func (a *arena) grow(n int) error {
	for index := range maxChunks {
		if chunkSize(index) < n || a.chunks.get(index) != nil {
			continue
		}
		fd, end := int(a.file.Fd()), chunkEnd(index)
		if end > a.size {
			if err := unix.Ftruncate(fd, int64(end)); err != nil {
				return limitError("grow shared memory", err)
			}
			a.size = end
		}
		if err := a.chunks.add(fd, index); err != nil {
			return err
		}
		a.free.put(extent{chunkStart(index), end})
		return nil
	}
	return fmt.Errorf("%w: a device holds at most %d TiB of shared memory", verbs.ErrResources, chunkEnd(maxChunks-1)>>40)
}

// alloc returns whole zeroed pages that hold n bytes.
func (a *arena) alloc(n int) (extent, error) {
	if n < 0 {
		return extent{}, errors.New("the size is negative")
	}
	if err := checkFitsMachine(n); err != nil {
		return extent{}, err
	}
	align := os.Getpagesize()
	n = mem.AlignUp(max(n, 1), align)
	if n >= hugePage {
		align = hugePage
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return extent{}, errClosed
	}
	for {
		if e, ok := a.free.take(n, align); ok {
			return e, nil
		}
		if err := a.grow(n); err != nil {
			return extent{}, err
		}
	}
}

func (a *arena) bytes(e extent) []byte {
	index := chunkAt(uint64(e.start))
	base := chunkStart(index)
	return a.chunks.get(index)[e.start-base : e.end-base : e.end-base]
}

// punch gives an extent's pages back to the kernel, which zeroes them. Advice
// would do, but an emulator may ignore it, so that serves only once the file is
// closed, when nothing is allocated again.
func (a *arena) punch(e extent) {
	file, err := a.file.SyscallConn()
	var refusal error
	if err == nil {
		err = file.Control(func(fd uintptr) {
			refusal = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(e.start), int64(e.end-e.start))
		})
	}
	if err != nil {
		_ = unix.Madvise(a.bytes(e), unix.MADV_REMOVE)
	} else if refusal != nil {
		clear(a.bytes(e))
	}
}

// recycle frees an extent that no peer will write again.
func (a *arena) recycle(e extent) {
	a.punch(e)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free.put(e)
}

// locate names buf for peers, by its offset if it lies in the arena.
func (a *arena) locate(buf []byte) (at verbs.Remote, shared bool) {
	for left := a.chunks.mapped.Load(); left != 0; left &= left - 1 {
		index := bits.TrailingZeros32(left)
		if offset, ok := mem.Within(buf, a.chunks.bytes[index]); ok {
			// An empty slice may point just past the chunk, but then nothing is copied.
			return verbs.Remote{Addr: uint64(chunkStart(index) + offset), Key: sharedKey}, true
		}
	}
	return verbs.Remote{Addr: uint64(mem.Address(buf))}, false
}

// hold keeps the arena mapped until a matching drop.
func (a *arena) hold() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return errClosed
	}
	a.holds++
	return nil
}

func (a *arena) drop() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.holds--; a.holds > 0 {
		return nil
	}
	return a.chunks.unmap()
}

// close ends allocation, and drops the device's hold.
func (a *arena) close() error {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	return errors.Join(a.file.Close(), a.drop())
}
