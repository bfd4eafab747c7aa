package coll

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/mem"
)

// ErrMismatch says that two ranks differ in the collective that they called, or in its arguments.
var ErrMismatch = errors.New("the ranks' calls do not match")

// A call is one rank's part in one collective.
//
// Invariant: every algorithm starts with the rounds of [call.partners], as Split
// does, carrying either its data or its signature. Whatever the ranks have called,
// each message of those rounds therefore meets its receive, and a rank that gets
// through them has heard, directly or not, that all ranks made the same call.
//
// All its transfers block, so none is pending when it returns.
type call struct {
	signature
	ctx        context.Context
	comm       *btl.Collective
	rank, size int
}

// prepare fills in what k needs for elements of type T, and checks them and the root.
func (k *call) prepare[T any](ctx context.Context, c *btl.Comm) error {
	k.ctx, k.rank, k.size = ctx, c.Rank(), c.Size()
	k.kind, k.elementSize = reflect.TypeFor[T]().Kind(), mem.SizeOf[T]()
	if uint(k.root) >= uint(k.size) {
		return k.errorf("root %d: want a rank from 0 to %d", k.root, k.size-1)
	}
	if k.kind > reflect.Complex128 {
		// A send to nobody only checks the type.
		if err := c.Send(context.Background(), btl.NoRank, 0, []T(nil)); err != nil {
			return k.errorf("%w", err)
		}
	}
	return nil
}

// in binds the call to its message space.
func (k *call) in(c *btl.Collective) *call {
	k.comm = c
	return k
}

func (k *call) errorf(format string, args ...any) error {
	return fmt.Errorf("coll: %v: %w", k.operation, fmt.Errorf(format, args...))
}

// bytes is the size of the elements that the signature counts.
func (k *call) bytes() int { return k.length * k.elementSize }

// hasShortBlocks reports whether saving steps matters more than saving bytes.
func (k *call) hasShortBlocks() bool { return k.bytes() <= k.size*shortBlockLimit }

// scratch returns n elements that last until it is called again.
func (k *call) scratch[T any](n int) []T {
	elements, _ := k.comm.Scratch[T](n) // only a type that prepare refuses could fail
	return elements
}

// partners returns the ranks at a distance below and above this one, round the
// ring. The opening rounds use the distances 1, 2, 4 and so on.
func (k *call) partners(distance int) (to, from int) {
	return (k.rank + k.size - distance) % k.size, (k.rank + distance) % k.size
}

// agree opens an algorithm whose data takes other routes than the opening rounds.
func (k *call) agree() error {
	both := k.scratch[signature](2)
	both[0] = k.signature
	for distance := 1; distance < k.size; distance *= 2 {
		to, from := k.partners(distance)
		if err := k.transfer(k.tag()|agreeing, to, mem.Bytes(both[:1]), from, mem.Bytes(both[1:])); err != nil {
			return err
		}
		if both[1] != k.signature {
			return k.mismatch(from, k.operation)
		}
	}
	return nil
}

// exchange sends out, and receives exactly in.
func (k *call) exchange[T any](to int, out []T, from int, in []T) error {
	return k.transfer(k.tag(), to, mem.Bytes(out), from, mem.Bytes(in))
}

func (k *call) send[T any](to int, out []T) error {
	if err := k.comm.Send(k.ctx, to, k.tag(), mem.Bytes(out)); err != nil {
		return k.errorf("%w", err)
	}
	return nil
}

func (k *call) receive[T any](from int, in []T) error {
	return k.exchange(btl.NoRank, nil, from, in)
}

func (k *call) transfer(tag, to int, out []byte, from int, in []byte) error {
	status, err := k.comm.SendRecv(k.ctx, to, tag, out, from, btl.AnyTag, in)
	return k.check(status, err, tag, from, len(in))
}

// exchangeFunc is exchange for elements that are only to be read, which may spare their copy into spare.
func (k *call) exchangeFunc[T any](to int, out []T, from int, spare []T, use func([]T)) error {
	tag, room := k.tag(), mem.Bytes(spare)
	status, err := k.comm.SendRecvFunc(k.ctx, to, tag, mem.Bytes(out), from, room, func(in []byte) { use(mem.Slice[T](in, len(spare))) })
	return k.check(status, err, tag, from, len(room))
}

// check judges a receive that was to bring so many bytes with this tag.
func (k *call) check(status btl.Status, err error, tag, from, bytes int) error {
	switch {
	case err != nil && !errors.Is(err, btl.ErrTruncated):
		return k.errorf("%w", err)
	case err != nil || status.Tag != tag || status.Bytes != bytes:
		return k.mismatch(from, operationOf(status.Tag))
	}
	return nil
}

func (k *call) mismatch(rank int, theirs operation) error {
	if theirs != k.operation {
		return k.errorf("%w: rank %d is in %v; all ranks must call collectives in the same order", ErrMismatch, rank, theirs)
	}
	return k.errorf("%w: rank %d passed other lengths, another element type or another root than rank %d", ErrMismatch, rank, k.rank)
}
