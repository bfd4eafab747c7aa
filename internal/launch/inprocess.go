package launch

import (
	"context"
	"errors"
	"fmt"
)

// InProcess returns the exchanges of a job whose n ranks are goroutines.
// Once one of them is closed, the barriers of the others fail.
func InProcess(n int) []Exchange {
	board := NewBoard(n)
	members := make([]Exchange, n)
	for rank := range members {
		members[rank] = &member{identity{rank, n}, board}
	}
	return members
}

// identity is a rank's place in its job.
type identity struct{ rank, size int }

func (id identity) Rank() int { return id.rank }
func (id identity) Size() int { return id.size }

// jobKey makes a rank's key unique in the job.
func jobKey(rank int, key string) string { return fmt.Sprintf("%s-%d", key, rank) }

type member struct {
	identity
	board *Board
}

func (m *member) Publish(_ context.Context, key string, value []byte) error {
	if !m.board.Put(jobKey(m.rank, key), string(value)) {
		return publishError(key, errors.New("published already"))
	}
	return nil
}

func (m *member) Barrier(ctx context.Context) error {
	return barrierError(m.size, m.board.Barrier(ctx))
}

func (m *member) Lookup(_ context.Context, rank int, key string) ([]byte, error) {
	value, ok := m.board.Get(jobKey(rank, key))
	if !ok {
		return nil, lookupError(rank, key, errors.New("not published"))
	}
	return []byte(value), nil
}

func (m *member) Close() error {
	m.board.Leave(fmt.Errorf("rank %d has left the job", m.rank))
	return nil
}
