package btl_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl"
)

const (
	programsPerJob = 4
	lastTag        = 3 // of the message that ends a sender's part
	blank          = 0xEE
)

type action int

const (
	doSend action = iota
	doReceive
	doCancel
	doTest
	doMeet
	doPause // for long enough that announcements grow stale
)

// A step is one call of one rank. Cancel and Test act on an earlier request, counted from the latest.
type step struct {
	Action                      action
	Rank, Peer, Tag, Size, Back int
}

// A program has a list of steps for each lane: a goroutine of every rank, with a Comm of its own.
type program [][]step

// A call is a send or a receive, and what became of it.
type call struct {
	step
	request btl.Request
	buf     []byte
	number  int // of a send, among those of its rank and lane; also its first byte

	cancelled, ended bool
	status           btl.Status
	err              error
}

// TestRandomPrograms runs random programs with random settings at each rank, and
// compares what every receive got with what a plain matcher would give it.
func TestRandomPrograms(t *testing.T) {
	count := 0
	rapid.Check(t, func(rt *rapid.T) {
		device := rapid.SampledFrom(everyDevice).Draw(rt, "device")
		setups := rapid.SliceOfN(settings(device), 2, 3).Draw(rt, "setups")
		lanes := rapid.SliceOfN(rapid.SliceOfN(steps(len(setups)), 8, 60), 1, 3)
		programs := rapid.SliceOfN(lanes, programsPerJob, programsPerJob).Draw(rt, "programs")

		calls := make([][3][3][]*call, len(programs)) // by program, lane and rank
		err := runUnlike(t.Context(), setups, func(ctx context.Context, c *btl.Comm) error {
			for i, lanes := range programs {
				group, ctx := errgroup.WithContext(ctx)
				for lane, steps := range program(lanes) {
					own, err := c.Dup(ctx)
					if err != nil {
						return errors.Join(err, group.Wait())
					}
					p := &player{Comm: own, ctx: ctx, meet: func() error { return meet(ctx, c, lane) }}
					group.Go(func() error {
						defer func() { calls[i][lane][c.Rank()] = p.calls }()
						return p.play(steps)
					})
				}
				if err := group.Wait(); err != nil {
					return err
				}
			}
			return meet(ctx, c, 0) // or the last receives would see a rank finish
		})
		if err != nil {
			rt.Fatal(err)
		}
		for i := range calls {
			for lane, byRank := range calls[i] {
				for to := range setups {
					if err := judge(byRank[:], to); err != nil {
						rt.Fatalf("program %d, lane %d, rank %d: %v", i, lane, to, err)
					}
				}
			}
		}
		count += len(programs)
	})
	t.Logf("%d programs", count)
}

func settings(device setup) *rapid.Generator[setup] {
	choices := [][]setup{
		{"eager_limit=1024", "eager_limit=0", "eager_limit=64", "eager_limit=16K"},
		{"use_eager_rdma=1", "use_eager_rdma=1", "use_eager_rdma=0"},
		{"eager_rdma_size=4K", "eager_rdma_size=64K"},
		{"max_eager_rdma=16", "max_eager_rdma=1"},
		{"eager_rdma_threshold=3", "eager_rdma_threshold=0"},
		{"max_inline_data=128", "max_inline_data=0", "max_inline_data=-1"},
		{"max_send_wr=1", "max_send_wr=4", "max_send_wr=64"},
		{"max_sge=3", "max_sge=1"},
		{"receive_queues=P,1216,3", "receive_queues=P,20000,8", "receive_queues=S,4096,4", "receive_queues=S,20000,32"},
		{"rdma_pipeline_frag_size=4K", "rdma_pipeline_frag_size=64K"},
		{"reg_cache_size=1M", "reg_cache_size=16K", "reg_cache_size=0"},
		{"unexpected_limit=1M", "unexpected_limit=16K", "unexpected_limit=0"},
		{"spin_time=20us", "spin_time=0s"},
		{"model_seed=1", "model_seed=2", "model_seed=3"},
	}
	if device == "devices=shm" {
		choices = append(choices, []setup{"single_copy=1", "single_copy=0"})
	}
	return rapid.Custom(func(t *rapid.T) setup {
		s := device
		for _, choice := range choices {
			s += " " + rapid.SampledFrom(choice).Draw(t, "setting")
		}
		return s
	})
}

func steps(ranks int) *rapid.Generator[step] {
	actions := rapid.SampledFrom([]action{doSend, doReceive, doSend, doReceive, doSend, doReceive, doCancel, doCancel, doTest, doMeet, doPause})
	thresholds := rapid.SampledFrom([]int{1, 56, 64, 120, 256, 832, 1024, 4096, 8192, 16 << 10, 32 << 10, 64 << 10})
	rank := rapid.IntRange(0, ranks-1)
	return rapid.Custom(func(t *rapid.T) step {
		s := step{Action: actions.Draw(t, "action"), Rank: rank.Draw(t, "rank")}
		switch s.Action {
		case doSend, doReceive:
			s.Peer, s.Tag = (s.Rank+1+rank.Draw(t, "peer"))%ranks, rapid.IntRange(0, lastTag-1).Draw(t, "tag")
			s.Size = thresholds.Draw(t, "size") + rapid.IntRange(-1, 1).Draw(t, "excess")
		case doCancel, doTest:
			s.Back = rapid.IntRange(0, 7).Draw(t, "back")
		default:
		}
		if s.Action == doReceive {
			s.Size = rapid.SampledFrom([]int{65 << 10, s.Size + 1}).Draw(t, "room")
			s.Peer = rapid.SampledFrom([]int{s.Peer, btl.AnySource}).Draw(t, "source")
			s.Tag = rapid.SampledFrom([]int{s.Tag, btl.AnyTag}).Draw(t, "tag")
		}
		return s
	})
}

// A player is one rank's part in a lane.
type player struct {
	*btl.Comm
	ctx   context.Context
	meet  func() error
	calls []*call
}

func (p *player) play(steps []step) error {
	for _, s := range steps {
		if s.Action == doMeet {
			if err := p.meet(); err != nil {
				return err
			}
		} else if s.Rank == p.Rank() {
			p.take(s)
		}
	}
	for to := range p.Size() {
		p.take(step{Action: doSend, Rank: p.Rank(), Peer: to, Tag: lastTag})
	}
	group, ctx := errgroup.WithContext(p.ctx)
	for _, c := range p.calls {
		if c.Action == doSend {
			group.Go(func() error { c.wait(ctx); return nil })
		}
	}
	group.Go(p.drain)
	return group.Wait()
}

func (p *player) take(s step) {
	switch c := (&call{step: s, number: len(p.calls)}); {
	case s.Action == doSend:
		c.buf = c.text()
		c.request, p.calls = p.Isend(s.Peer, s.Tag, c.buf), append(p.calls, c)
	case s.Action == doReceive:
		c.buf = bytes.Repeat([]byte{blank}, s.Size+8)
		c.request, p.calls = p.Irecv(s.Peer, s.Tag, c.buf[:s.Size]), append(p.calls, c)
	case s.Action == doPause:
		time.Sleep(1200 * time.Microsecond)
	case s.Back < len(p.calls):
		c = p.calls[len(p.calls)-1-s.Back]
		if s.Action == doTest {
			if status, done, err := c.request.Test(); done {
				c.end(status, err)
			}
		} else if c.Size > 0 { // nothing would tell whether an empty message arrived
			c.cancel(p.ctx)
		}
	}
}

// drain ends the receives that are left, and takes the messages that are.
func (p *player) drain() error {
	if err := p.meet(); err != nil {
		return err
	}
	finished := make([]bool, p.Size())
	for _, c := range p.calls {
		if c.Action == doReceive {
			if c.cancel(p.ctx); c.status.Tag == lastTag {
				finished[c.status.Source] = true
			}
		}
	}
	for from := range finished {
		for !finished[from] {
			buf, status, err := p.RecvAlloc[byte](p.ctx, from, btl.AnyTag)
			if err != nil {
				return err
			}
			p.calls = append(p.calls, &call{Action: doReceive, Peer: from, Tag: btl.AnyTag, Size: len(buf), buf: buf, status: status})
			finished[from] = status.Tag == lastTag
		}
	}
	return nil
}

func (c *call) text() []byte {
	buf := bytes.Clone(text(c.number*1000+c.Rank, c.Size))
	if len(buf) > 0 {
		buf[0] = byte(c.number)
	}
	return buf
}

func (c *call) cancel(ctx context.Context) {
	c.cancelled = true
	c.request.Cancel()
	c.wait(ctx)
}

func (c *call) wait(ctx context.Context) { c.end(c.request.Wait(ctx)) }

// end records the first outcome. A send's buffer is the program's again, so it is spoilt.
func (c *call) end(status btl.Status, err error) {
	if !c.ended {
		c.ended, c.status, c.err = true, status, err
		if c.Action == doSend {
			clear(c.buf)
		}
	}
}

func (c *call) wasGivenUp() bool { return c.cancelled && errors.Is(c.err, context.Canceled) }

// judge is the reference. Only the sender that a wildcard picks and the fate of a
// cancelled send are open. Given those, each receive in turn must get the oldest
// message that it accepts, and none may be left over.
func judge(calls [][]*call, to int) error {
	receives := slices.DeleteFunc(slices.Clone(calls[to]), func(c *call) bool { return c.Action != doReceive })
	var sends []*call
	for _, s := range slices.Concat(calls...) {
		if s.Action != doSend || s.Peer != to {
			continue
		}
		if s.err != nil && !s.wasGivenUp() {
			return fmt.Errorf("%+v: %w", s.step, s.err)
		}
		if s.err == nil || slices.ContainsFunc(receives, func(r *call) bool {
			return r.status.Source == s.Rank && r.status.Bytes > 0 && r.buf[0] == byte(s.number)
		}) {
			sends = append(sends, s)
		}
	}
	for _, r := range receives {
		if rest := r.buf[r.status.Bytes:]; bytes.Count(rest, []byte{blank}) != len(rest) {
			return fmt.Errorf("%+v was written past its %d bytes", r.step, r.status.Bytes)
		}
		if r.wasGivenUp() {
			continue
		}
		i := slices.IndexFunc(sends, func(s *call) bool {
			return s.Rank == r.status.Source && (r.Peer == s.Rank || r.Peer == btl.AnySource) && (r.Tag == s.Tag || r.Tag == btl.AnyTag)
		})
		if i < 0 {
			return fmt.Errorf("%+v got %+v (%v), which nobody sent", r.step, r.status, r.err) //nolint:errorlint // it may be nil
		}
		s, n := sends[i], min(sends[i].Size, r.Size)
		rightError := r.err == nil && n == s.Size || errors.Is(r.err, btl.ErrTruncated) && n < s.Size
		if !rightError || r.status != (btl.Status{Source: s.Rank, Tag: s.Tag, Count: n, Bytes: n}) || !bytes.Equal(r.buf[:n], s.text()[:n]) {
			return fmt.Errorf("%+v got %+v (%v), not message %d, %+v", r.step, r.status, r.err, s.number, s.step) //nolint:errorlint // likewise
		}
		sends = slices.Delete(sends, i, i+1)
	}
	if len(sends) > 0 {
		return fmt.Errorf("%+v never arrived", sends[0].step)
	}
	return nil
}
