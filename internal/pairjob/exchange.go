package pairjob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/btl"
)

// A note is what one end of a pair tells the other: at each barrier, and last when it is done.
type note struct {
	Values  map[string][]byte
	Done    bool
	Failure string
}

// An exchange is a [btl.Exchange] for one end of a pair, over the control job.
type exchange struct {
	End
	comm   *btl.Comm
	values [2]map[string][]byte // by side
	last   *note                // the peer's, once it is done
	sends  []btl.Request
}

var errPeerDone = errors.New("the other end gave up")

func newExchange(comm *btl.Comm, end End) *exchange {
	return &exchange{End: end, comm: comm, values: [2]map[string][]byte{{}, {}}}
}

func (x *exchange) Rank() int    { return x.Side }
func (x *exchange) Size() int    { return 2 }
func (x *exchange) Close() error { return nil }

// tag differs by sender, since both ends may be the same rank.
func (x *exchange) tag(side int) int { return tagOrders + 1 + 2*x.Job + side }

func (x *exchange) Publish(_ context.Context, key string, value []byte) error {
	x.values[x.Side][key] = append([]byte(nil), value...)
	return nil
}

func (x *exchange) Lookup(_ context.Context, side int, key string) ([]byte, error) {
	value, ok := x.values[side][key]
	if !ok {
		return nil, fmt.Errorf("rank %d has not published %s", side, key)
	}
	return value, nil
}

func (x *exchange) Barrier(ctx context.Context) error {
	x.tell(note{Values: x.values[x.Side]})
	theirs, err := x.hear(ctx)
	if err != nil {
		return err
	}
	if theirs.Done {
		return errPeerDone
	}
	x.values[1-x.Side] = theirs.Values
	return nil
}

func (x *exchange) tell(n note) {
	text, _ := json.Marshal(n) // a note holds only strings and bytes
	x.sends = append(x.sends, x.comm.Isend(x.Peer, x.tag(x.Side), text))
}

func (x *exchange) hear(ctx context.Context) (note, error) {
	n, err := receive[note](ctx, x.comm, x.Peer, x.tag(1-x.Side))
	if n.Done {
		x.last = &n
	}
	return n, err
}

// finish gives this end's failure, or "", and returns the other's.
func (x *exchange) finish(ctx context.Context, failure string) (string, error) {
	x.tell(note{Done: true, Failure: failure})
	for x.last == nil {
		if _, err := x.hear(ctx); err != nil {
			return "", err
		}
	}
	return x.last.Failure, btl.WaitAll(ctx, x.sends...)
}
