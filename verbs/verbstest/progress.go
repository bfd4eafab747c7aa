package verbstest

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// Each kind of event wakes a sleeper, and arming puts it back to sleep.
func testWake(r *rig) {
	r.a.sleep()
	r.b.sleep()
	quiet := func() {
		r.until("the descriptors to stay quiet", func() bool {
			time.Sleep(moment / 6)
			return !r.a.readable() && !r.b.readable()
		})
	}
	quiet()
	a, b := r.pair() // made while the devices are armed
	source, inbox := r.a.filled(pattern(1, room)), r.b.alloc(room)
	dest := r.b.register(make([]byte, room), verbs.Target)
	for _, n := range []int{8, room} {
		b.expect(1, whole(inbox))
		quiet()
		a.post(verbs.Work{Op: verbs.OpSend, Local: part(source, 0, n)})
		b.awaitRecv(1, n)

		quiet()
		a.do(verbs.Work{Op: verbs.OpWrite, Local: part(source, 0, n), Remote: dest.Start})
		quiet()
		a.do(verbs.Work{Op: verbs.OpRead, Local: part(source, 0, n), Remote: dest.Start})

		if r.a.attrs.Immediate {
			b.expect(2, whole(inbox))
			quiet()
			a.post(verbs.Work{Op: verbs.OpWriteImm, Imm: 3, Local: part(source, 0, n), Remote: inbox.Start})
			b.awaitImm(2, 3)
			a.do(verbs.Work{Op: verbs.OpWrite})
		}
	}
	quiet()
}

// Nothing stalls when both ends poll only after a wake-up.
func testSleepingTraffic(r *rig) {
	r.a.sleep()
	r.b.sleep()
	r.run(append(r.bothWays(usual), r.bothWays(usual)...)...)
	testLarge(r)
	if r.b.attrs.SharedDepth > 0 {
		testSharedQueue(r)
	}
}

// A watcher polls the last word of a write, while nobody polls a device.
func testOrdered(r *rig) {
	a, b := r.pair()
	if !b.Granted().Ordered {
		r.Skip("the device does not promise that bytes land in order")
	}
	const n = 32 << 10
	source, dest := r.a.alloc(n), r.b.alloc(n)
	for round := range 100 {
		copy(source.Bytes, pattern(round, n))
		flag := binary.NativeEndian.Uint64(source.Bytes[n-8:])
		intact := make(chan bool)
		go func() {
			seen := await(patience, func() bool { return mem.Word(dest.Bytes, n-8).Load() == flag })
			intact <- seen && bytes.Equal(source.Bytes[n-64:], dest.Bytes[n-64:]) && bytes.Equal(source.Bytes, dest.Bytes)
		}()
		first := round % 2 * n / 8 // bytes that go in an earlier write
		last := verbs.Work{Op: verbs.OpWrite, Signal: true, Local: part(source, first, n-first), Remote: dest.Start.Add(first)}
		err := a.Post([]verbs.Work{{Op: verbs.OpWrite, Local: part(source, 0, first), Remote: dest.Start}, last})
		require.True(r, <-intact, "the last word came early, or never (Post returned %v)", err)
		a.awaitSent(last)
	}
}
