package verbs

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"
)

const (
	// mostInline stands in for an Inline of -1. No adapter comes near it.
	mostInline = 1 << 20

	// mostSearches bounds the work for one queue pair while others take the same memory.
	mostSearches = 3
)

// smallest is the least that the engine works with.
var smallest = Capacity{SendDepth: 1, RecvDepth: 3, Gather: 1}

// A Sizer creates the largest queues that a device really takes, and remembers
// their sizes. Keep one for each device. It is safe for concurrent use.
type Sizer struct {
	dev   Device
	attrs Attributes
	log   zerolog.Logger

	searching sync.Mutex // held while probing, so that probes do not compete for memory

	mu     sync.Mutex
	fits   map[Capacity]Capacity // by what was asked; a shared queue has only a RecvDepth
	logged map[Capacity]bool
}

// NewSizer returns a Sizer for dev.
func NewSizer(dev Device, log zerolog.Logger) *Sizer {
	return &Sizer{dev: dev, attrs: dev.Attributes(), log: log, fits: map[Capacity]Capacity{}, logged: map[Capacity]bool{}}
}

// NewQP creates a queue pair as near to config.Capacity as the device allows;
// QP.Granted has the result. An Inline of -1 asks for as much as there is.
func (s *Sizer) NewQP(config QPConfig) (QP, error) {
	asked := config.Capacity
	if config.Shared != nil {
		asked.RecvDepth = 0
	}
	if asked.SendDepth < 1 || asked.Gather < 1 || asked.Inline < -1 || asked.RecvDepth < 1 && config.Shared == nil {
		return nil, s.failure(asked, errors.New("depths and gather entries start at 1, and inline bytes at -1"))
	}
	create := func(size Capacity) (QP, error) {
		config.Capacity = size
		return s.dev.NewQP(config)
	}
	for searches := 0; ; searches++ {
		size := s.bestKnown(asked)
		qp, err := create(size)
		if err == nil {
			s.report(asked, size, qp.Granted().Capacity)
			return qp, nil
		}
		if errors.Is(err, ErrResources) && searches < mostSearches {
			err = s.search(asked, size, create)
		}
		if err != nil {
			return nil, s.failure(asked, err)
		}
	}
}

// NewSharedQueue creates a shared receive queue of at most depth receives;
// SharedQueue.Depth has the result.
func (s *Sizer) NewSharedQueue(depth int) (SharedQueue, error) {
	if depth < 1 {
		return nil, fmt.Errorf("verbs: create a shared queue of %d receives on %s: the least is 1", depth, s.attrs.Port)
	}
	asked := Capacity{RecvDepth: depth}
	s.mu.Lock()
	want := clamp(clamp(depth, s.attrs.SharedDepth), s.fits[asked].RecvDepth)
	s.mu.Unlock()

	queue, got, err := Shrink(want, smallest.RecvDepth, s.dev.NewSharedQueue)
	if err != nil {
		return nil, fmt.Errorf("verbs: create a shared queue of %d receives on %s: %w", depth, s.attrs.Port, err)
	}
	s.remember(asked, Capacity{RecvDepth: got})
	if queue.Depth() < depth && s.firstReport(asked) {
		s.log.Warn().Stringer("device", s.attrs.Port).Int("asked", depth).Int("granted", queue.Depth()).
			Msg("the shared receive queue is smaller than asked")
	}
	return queue, nil
}

// Shrink calls try with want, and halves that down to least for as long as try
// fails with ErrResources. It returns the last call's results and its size.
func Shrink[T any](want, least int, try func(n int) (T, error)) (T, int, error) {
	for n := want; ; n = max(n/2, least) {
		made, err := try(n)
		if !errors.Is(err, ErrResources) || n <= max(least, 0) {
			return made, n, err
		}
	}
}

// bestKnown is the size to try first.
func (s *Sizer) bestKnown(asked Capacity) Capacity {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size, ok := s.fits[asked]; ok {
		return size
	}
	// The inline limit is only a guess, so the device is asked instead.
	size := Capacity{
		SendDepth: clamp(asked.SendDepth, s.attrs.Limits.SendDepth),
		RecvDepth: clamp(asked.RecvDepth, s.attrs.Limits.RecvDepth),
		Gather:    clamp(asked.Gather, s.attrs.Limits.Gather),
		Inline:    asked.Inline,
	}
	if size.Inline < 0 {
		size.Inline = mostInline
	}
	return size
}

// clamp bounds n by limit, which is 0 if unknown.
func clamp(n, limit int) int {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}

func (s *Sizer) remember(asked, size Capacity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fits[asked] = size
}

// search finds and remembers a size to use in place of one that was refused.
// A refusal does not say what was too large, so it starts from the smallest
// queue pair and grows one dimension at a time.
func (s *Sizer) search(asked, refused Capacity, create func(Capacity) (QP, error)) error {
	s.searching.Lock()
	defer s.searching.Unlock()
	if s.bestKnown(asked) != refused {
		return nil // another caller has searched meanwhile
	}
	size := smallest
	size.RecvDepth = min(size.RecvDepth, refused.RecvDepth)
	probe := func() error {
		qp, err := create(size)
		if err != nil {
			return err
		}
		return qp.Close()
	}
	if err := probe(); err != nil {
		return fmt.Errorf("not even %s: %w", describe(size), err)
	}

	// Where a queue's bytes are what is limited, whatever grows last takes the
	// loss. Depth is missed least, unless any amount of inline data will do.
	gather := dimension{&size.Gather, refused.Gather, refused.Gather - 1}
	inline := dimension{&size.Inline, refused.Inline, s.attrs.Limits.Inline}
	recv := dimension{&size.RecvDepth, refused.RecvDepth, 0}
	send := dimension{&size.SendDepth, refused.SendDepth, 0}
	order := []dimension{gather, inline, recv, send}
	if asked.Inline < 0 {
		order = []dimension{gather, recv, send, inline}
	}
	for _, d := range order {
		if err := d.grow(probe); err != nil {
			return err
		}
	}
	s.remember(asked, size)
	return nil
}

// A dimension is one field of the Capacity being probed.
type dimension struct {
	value *int // known to work
	want  int
	guess int // a likely maximum, tried early because some drivers log every refusal
}

// grow raises the value to the most, up to want, with which probe succeeds.
func (d dimension) grow(probe func() error) error {
	good, bad := *d.value, d.want+1
	for likely := []int{d.want, d.guess, d.guess + 1}; bad-good > 1; {
		n := good + (bad-good)/2
		if len(likely) > 0 {
			n, likely = likely[0], likely[1:]
		}
		if n <= good || n >= bad {
			continue
		}
		*d.value = n
		switch err := probe(); {
		case err == nil:
			good = n
		case errors.Is(err, ErrResources):
			bad = n
		default:
			return err
		}
	}
	*d.value = good
	return nil
}

// report logs, once, a queue pair that was created with size and came out smaller than asked.
func (s *Sizer) report(asked, size, granted Capacity) {
	level := zerolog.WarnLevel
	switch {
	case granted.SendDepth < asked.SendDepth, granted.RecvDepth < asked.RecvDepth, granted.Gather < asked.Gather:
	case granted.Inline >= asked.Inline:
		return
	case size.Inline == asked.Inline:
		level = zerolog.InfoLevel // routine on adapters with no inline data
	}
	if s.firstReport(asked) {
		if asked.RecvDepth == 0 {
			granted.RecvDepth = 0
		}
		s.log.WithLevel(level).Stringer("device", s.attrs.Port).Str("asked", describe(asked)).Str("granted", describe(granted)).
			Msg("the queue pair is smaller than asked")
	}
}

func (s *Sizer) firstReport(asked Capacity) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := !s.logged[asked]
	s.logged[asked] = true
	return first
}

func (s *Sizer) failure(asked Capacity, cause error) error {
	return fmt.Errorf("verbs: create a queue pair on %s with %s: %w", s.attrs.Port, describe(asked), cause)
}

func describe(c Capacity) string {
	return fmt.Sprintf("%d send requests, %d receives, %d gather entries, %d inline bytes", c.SendDepth, c.RecvDepth, c.Gather, c.Inline)
}
