package btl

import (
	"fmt"
	"math"

	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
)

// The special ranks and tags are far below zero, so that a rank of -1 is an error.
const (
	AnySource = -1<<30 - iota // receives from whichever rank sends first
	AnyTag                    // receives whatever the tag
	NoRank                    // makes a send or a receive do nothing
)

// MaxTag is the highest tag. The lowest is 0.
const MaxTag = math.MaxInt32

// A Comm is a group of ranks with a message space of its own.
type Comm struct {
	engine     *engine
	rank, size int
	group      *group       // nil if the ranks are the job's, and all use the same context
	context    wire.Context // in which this rank receives

	collective *Collective // nil in a Collective's own Comm

	// Guarded by the engine's lock.
	closed     error
	deathsSeen int // how many of the engine's deaths need fail no more wildcards here
}

// A group lists the members of a Comm that Split made.
type group struct {
	members []member
	rankOf  map[int]int  // by rank in the job
	offset  wire.Context // from a member's context to this Comm's
}

type member struct {
	jobRank int
	context wire.Context
}

// Status describes a message that was received.
type Status struct {
	Source int
	Tag    int
	Count  int // elements stored; for Probe, bytes
	Bytes  int
}

// Rank is this process's number in the Comm, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.rank }

// Size is the number of ranks in the Comm.
func (c *Comm) Size() int { return c.size }

// member returns a rank's number in the job, and the context in which it receives.
func (c *Comm) member(rank int) (jobRank int, context wire.Context) {
	if c.group == nil {
		return rank, c.context
	}
	m := c.group.members[rank]
	return m.jobRank, m.context + c.group.offset
}

// rankOf is the inverse of member.
func (c *Comm) rankOf(jobRank int) (rank int, isMember bool) {
	if c.group == nil {
		return jobRank, true
	}
	rank, isMember = c.group.rankOf[jobRank]
	return rank, isMember
}

// pattern returns what a receive matches. ok is false if the source is NoRank or an argument is invalid.
func (c *Comm) pattern(from, tag int) (pattern match.Key, ok bool) {
	pattern = match.Key{Context: c.context, Source: match.Any, Tag: match.Any}
	if uint(from) < uint(c.size) {
		source, _ := c.member(from)
		pattern.Source = int32(source)
	} else if from != AnySource {
		return pattern, false
	}
	if uint(tag) <= MaxTag {
		pattern.Tag = int32(tag)
		return pattern, true
	}
	return pattern, tag == AnyTag
}

// checkSend returns what is wrong with a send's arguments, if anything.
func (c *Comm) checkSend(to, tag int) error {
	switch {
	case to != NoRank && uint(to) >= uint(c.size):
		return fmt.Errorf("gobtl: send to %s: want a rank from 0 to %d, or NoRank", nameRank(to), c.size-1)
	case uint(tag) > MaxTag:
		return fmt.Errorf("gobtl: send with %s: want a tag from 0 to %d", nameTag(tag), MaxTag)
	}
	return nil
}

// checkReceive returns what is wrong with a receive's arguments, if anything.
func (c *Comm) checkReceive(from, tag int) error {
	switch {
	case from != NoRank && from != AnySource && uint(from) >= uint(c.size):
		return fmt.Errorf("gobtl: receive from %s: want a rank from 0 to %d, AnySource or NoRank", nameRank(from), c.size-1)
	case tag != AnyTag && uint(tag) > MaxTag:
		return fmt.Errorf("gobtl: receive with %s: want a tag from 0 to %d, or AnyTag", nameTag(tag), MaxTag)
	}
	return nil
}

var specialNames = map[int]string{AnySource: "AnySource", AnyTag: "AnyTag", NoRank: "NoRank"}

func nameRank(rank int) string { return name("rank", rank) }
func nameTag(tag int) string   { return name("tag", tag) }

func name(kind string, value int) string {
	if special, ok := specialNames[value]; ok {
		return special
	}
	return fmt.Sprintf("%s %d", kind, value)
}
