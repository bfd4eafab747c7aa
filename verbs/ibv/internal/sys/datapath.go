package sys

import (
	"fmt"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// The most that one request may carry.
const (
	MaxGather = 256
	MaxInline = 64 << 10
)

const (
	maxChain   = 1024 // work requests in one call
	maxPoll    = 64   // completions in one call
	receiveBit = 1 << 63
)

var (
	getCQEvent  = ibverbs.need("ibv_get_cq_event")
	ackCQEvents = ibverbs.need("ibv_ack_cq_events")
)

// scratch holds the arguments of data-path calls. It is mapped outside Go's
// heap, and pages that long batches would use cost nothing until then.
type scratch struct {
	out         [2]uintptr // for results passed by reference
	completions [maxPoll]WC
	sends       [maxChain]sendWR
	receives    [maxChain]recvWR
	segments    [4 * maxChain]sge
	inline      [2 * MaxInline]byte
}

// A Caller makes data-path calls on one context, one at a time and without
// allocating. They are inline functions in C, so it goes through the context's
// table of operations. The drivers behind it issue the memory barriers that
// order buffers against doorbells and completions.
type Caller struct {
	*scratch
	mapping []byte
	args    [3]uintptr

	poll, notify, postSend, postRecv, postShared function
}

// NewCaller returns a Caller for the context's queues.
func (c *Context) NewCaller() (*Caller, error) {
	mapping, err := unix.Mmap(-1, 0, mem.SizeOf[scratch](), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("map work requests: %w", err)
	}
	operation := func(name string, offset int) function { return function{name, *field[uintptr](c, offset)} }
	return &Caller{
		scratch:    (*scratch)(unsafe.Pointer(&mapping[0])),
		mapping:    mapping,
		poll:       operation("ibv_poll_cq", atContextPoll),
		notify:     operation("ibv_req_notify_cq", atContextNotify),
		postSend:   operation("ibv_post_send", atContextPostSend),
		postRecv:   operation("ibv_post_recv", atContextPostRecv),
		postShared: operation("ibv_post_srq_recv", atContextPostSRQ),
	}, nil
}

// Close frees the Caller's memory.
func (c *Caller) Close() error { return unix.Munmap(c.mapping) }

func (c *Caller) call(f *function, first, second, third uintptr) uintptr {
	c.args = [3]uintptr{first, second, third}
	return invoke(f.address, c.args[:])
}

// post hands a chain of requests to a queue. These calls return their error number.
func (c *Caller) post(f *function, queue, chain uintptr) error {
	return f.check(c.call(f, queue, chain, address(&c.out[0])), 0)
}

var opcodes = [...]uint32{verbs.OpSend: wrSend, verbs.OpWrite: wrWrite, verbs.OpWriteImm: wrWriteImm, verbs.OpRead: wrRead}

// Send is ibv_post_send, for requests that the caller has checked against the queue pair's limits.
func (c *Caller) Send(qp *QP, batch []verbs.Work) error {
	for len(batch) > 0 {
		n := c.chainSends(batch)
		if err := c.post(&c.postSend, address(qp), address(&c.sends[0])); err != nil {
			return err
		}
		batch = batch[n:]
	}
	return nil
}

// chainSends lays out as much of batch as fits, and returns how much that is.
func (c *Caller) chainSends(batch []verbs.Work) int {
	segments, inline := c.segments[:0], c.inline[:0]
	n := 0
	for ; n < min(len(batch), maxChain) && len(segments) < len(c.segments)-MaxGather && len(inline) <= MaxInline; n++ {
		work, wr, first := &batch[n], &c.sends[n], len(segments)
		wr.SendFlags = 0
		if work.Signal {
			wr.SendFlags = sendSignaled
		}
		// No segment is ever empty: some adapters take a length of 0 to mean 2 GiB.
		if work.Inline {
			// Copied, so that C never sees memory that may be on a stack.
			start := len(inline)
			for i := range work.Local {
				inline = append(inline, work.Local[i].Bytes...)
			}
			if len(inline) > start {
				segments = append(segments, segment(verbs.Segment{Bytes: inline[start:]}))
				wr.SendFlags |= sendInline
			}
		} else {
			for _, local := range work.Local {
				if len(local.Bytes) > 0 {
					segments = append(segments, segment(local))
				}
			}
		}
		wr.WrId, wr.Opcode = uint64(work.ID), opcodes[work.Op]
		wr.SgList, wr.NumSge = &c.segments[first], int32(len(segments)-first)
		if wr.NumSge == 0 && work.Op == verbs.OpRead {
			wr.Opcode = wrWrite // as much of a no-op, and iWARP drivers read a segment that is not there
		}
		wr.ImmData = bits.ReverseBytes32(work.Imm)
		*field[uint64](wr, atWRRemoteAddr) = work.Remote.Addr
		*field[uint32](wr, atWRRemoteKey) = uint32(work.Remote.Key)
		wr.Next = nil
		if n > 0 {
			c.sends[n-1].Next = wr
		}
	}
	return n
}

func segment(s verbs.Segment) sge {
	return sge{Addr: uint64(mem.Address(s.Bytes)), Length: uint32(len(s.Bytes)), Lkey: uint32(s.Key)}
}

// Receive is ibv_post_recv.
func (c *Caller) Receive(qp *QP, batch []verbs.Receive) error {
	return c.receive(&c.postRecv, address(qp), batch)
}

// ReceiveShared is ibv_post_srq_recv.
func (c *Caller) ReceiveShared(srq *SRQ, batch []verbs.Receive) error {
	return c.receive(&c.postShared, address(srq), batch)
}

func (c *Caller) receive(f *function, queue uintptr, batch []verbs.Receive) error {
	for len(batch) > 0 {
		n := min(len(batch), maxChain)
		for i, receive := range batch[:n] {
			wr := &c.receives[i]
			c.segments[i] = segment(receive.Buffer)
			wr.WrId = uint64(receive.ID) | receiveBit // a failed completion has no opcode to tell by
			wr.SgList, wr.NumSge = &c.segments[i], int32(min(len(receive.Buffer.Bytes), 1))
			wr.Next = nil
			if i > 0 {
				c.receives[i-1].Next = wr
			}
		}
		if err := c.post(f, queue, address(&c.receives[0])); err != nil {
			return err
		}
		batch = batch[n:]
	}
	return nil
}

// Poll is ibv_poll_cq, for at most limit completions, which last until the next
// Poll. It also reports whether it left the queue empty.
func (c *Caller) Poll(cq *CQ, limit int) (completions []WC, emptied bool, err error) {
	limit = min(limit, maxPoll)
	n := int(int32(c.call(&c.poll, address(cq), uintptr(limit), address(&c.completions[0]))))
	if n < 0 {
		return nil, true, fmt.Errorf("%s returned %d", c.poll.name, n)
	}
	return c.completions[:n], n < limit, nil
}

// Decode fills in all but the queue pair's tag and the error. Everything from
// the send queue comes out as OpSend.
func (wc *WC) Decode(out *verbs.Completion) {
	*out = verbs.Completion{ID: verbs.WorkID(wc.WrId &^ receiveBit), Op: verbs.OpSend}
	if wc.WrId&receiveBit != 0 {
		out.Op = verbs.OpRecv
	}
	switch {
	case wc.Status != StatusSuccess: // the other fields are undefined
	case wc.Opcode == wcRecvImm:
		out.Op, out.Imm = verbs.OpRecvImm, bits.ReverseBytes32(wc.ImmData)
	case out.Op == verbs.OpRecv:
		out.Bytes = int(wc.ByteLen)
	}
}

// Notify is ibv_req_notify_cq, for the next completion of any kind.
func (c *Caller) Notify(cq *CQ) error { return c.notify.check(c.call(&c.notify, address(cq), 0, 0), 0) }

// Notified is ibv_get_cq_event and ibv_ack_cq_events. It returns nil if the
// channel, which must not block, has no notification.
func (c *Caller) Notified(channel *Channel) *CQ {
	if int32(c.call(getCQEvent, address(channel), address(&c.out[0]), address(&c.out[1]))) != 0 {
		return nil
	}
	cq := c.out[0]
	c.call(ackCQEvents, cq, 1, 0)
	return pointer[CQ](cq)
}
