package btl_test

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/btl"
)

// roomForEager lets every message of these tests be eager, so that only a preference for one copy announces it.
const roomForEager = "eager_limit=32K eager_rdma_size=1M"

// sendBurst has rank 0 start all the messages at once, with a short one after each,
// and returns how many this rank announced. Rank 1 checks their order and bytes.
func (r rank) sendBurst(messages ...[]byte) (announced int) {
	r.meet()
	before := r.Stats()[0].Sent.Rendezvous
	var sends []btl.Request
	for i, message := range messages {
		for _, data := range [][]byte{message, text(i, 8)} {
			if r.Rank() == 0 {
				sends = append(sends, r.Isend(1, 0, data))
			} else {
				r.expect(0, 0, data)
			}
		}
	}
	r.wait(sends...)
	return r.Stats()[0].Sent.Rendezvous - before
}

// needSingleCopy skips a test where the system call is missing, as under qemu-user.
func needSingleCopy(t *testing.T) {
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); errors.Is(err, unix.ENOSYS) {
		t.Skip("there is no process_vm_readv here")
	}
}

func TestBurstsFrom16KiBAreCopiedOnce(t *testing.T) {
	needSingleCopy(t)
	runOn(t, []setup{"devices=shm"}, 2, roomForEager, func(r rank) {
		announced := map[int]int{}
		// A poll in the background ends a burst, so one try might have none.
		for round := range 20 {
			for _, size := range []int{16<<10 - 1, 16 << 10} {
				var burst [][]byte
				for i := range 6 {
					burst = append(burst, text(10*round+i, size))
				}
				announced[size] += r.sendBurst(burst...)
			}
			r.Zero(r.sendBurst(text(round, 16<<10)), "one message is no burst")
		}
		r.Zero(announced[16<<10-1])
		r.Equal(r.Rank() == 0, announced[16<<10] > 0)
	})
}

func TestAllocatedBuffersFrom8KiBAreCopiedOnce(t *testing.T) {
	runOn(t, []setup{"devices=shm"}, 2, roomForEager, func(r rank) {
		buf, err := r.Alloc[byte](16 << 10)
		r.NoError(err)
		for round := range 20 {
			copy(buf, text(round, len(buf)))
			r.Zero(r.sendBurst(buf[round:][:8<<10-1], text(round, 8<<10)))
			r.Equal(r.Rank() == 0, r.sendBurst(buf[round:][:8<<10]) == 1)
		}
		r.NoError(r.Free(buf))
	})
}
