package params

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// A Queue is one item of receive_queues.
type Queue struct {
	Shared bool // among all peers (S or X), not one for each (P)
	Size   int  // bytes in a buffer
	Count  int  // buffers

	// Watermarks are Open MPI's further fields, such as "192,128". They are
	// checked, but the engine derives its own from what the device grants.
	Watermarks string
}

// Queues are in the order written.
type Queues []Queue

// String is the list in Open MPI's syntax, or "auto" if it is empty.
func (queues Queues) String() string {
	if len(queues) == 0 {
		return "auto"
	}
	items := make([]string, len(queues))
	for i, q := range queues {
		letter := 'P'
		if q.Shared {
			letter = 'S'
		}
		items[i] = strings.TrimSuffix(fmt.Sprintf("%c,%d,%d,%s", letter, q.Size, q.Count, q.Watermarks), ",")
	}
	return strings.Join(items, ":")
}

const (
	maxQueues         = 16
	defaultQueueCount = 256
)

var queueLists = kind[Queues]{
	valid:  "auto, or P,SIZE,COUNT and S,SIZE,COUNT joined by colons",
	parse:  parseQueues,
	format: Queues.String,
}

func parseQueues(text string) (Queues, error) {
	if strings.EqualFold(text, "auto") {
		return nil, nil
	}
	var queues Queues
	for item := range strings.SplitSeq(strings.TrimRight(text, ": \t"), ":") {
		if len(queues) == maxQueues {
			return nil, fmt.Errorf("more than %d queues", maxQueues)
		}
		q, err := parseQueue(item)
		if err != nil {
			return nil, fmt.Errorf("queue %d: %w", len(queues)+1, err)
		}
		queues = append(queues, q)
	}
	return queues, nil
}

// The numbers that follow each letter, in order.
var (
	perPeerFields = []string{"size", "count", "low watermark", "credit window", "reserve"}
	sharedFields  = []string{"size", "count", "low watermark", "send limit", "initial count", "refill level"}
)

func parseQueue(text string) (Queue, error) {
	letter, rest, _ := strings.Cut(text, ",")
	var q Queue
	names := perPeerFields
	switch strings.ToUpper(strings.TrimSpace(letter)) {
	case "P":
	case "S", "X":
		q.Shared, names = true, sharedFields
	default:
		return q, errors.New("it does not start with P, S or X and a comma")
	}
	if !strings.Contains(rest, ",") {
		return q, errors.New("it needs a size and a count")
	}
	fields := strings.SplitN(strings.TrimRight(rest, ", \t"), ",", len(names)+1)
	if len(fields) > len(names) {
		return q, fmt.Errorf("it has more than %d numbers", len(names))
	}

	q.Count = defaultQueueCount
	for i, field := range fields {
		fields[i] = strings.TrimSpace(field)
		if fields[i] == "" && i > 0 {
			continue // left to its default
		}
		low, high := q.fieldRange(i)
		n, err := within(low, high, parseSize)(fields[i])
		if err != nil {
			return q, fmt.Errorf("the %s must be from %d to %d (%w)", names[i], low, high, err)
		}
		switch i {
		case 0:
			q.Size = n
		case 1:
			q.Count = n
		}
	}
	q.Watermarks = strings.Join(fields[min(2, len(fields)):], ",")
	return q, nil
}

// fieldRange bounds the queue's i'th number, given those before it.
func (q Queue) fieldRange(i int) (low, high int) {
	switch {
	case i == 0:
		return 1, 1 * gib
	case i == 1:
		return 1, 1 << 20
	case i == 2:
		return 0, q.Count - 1
	case i == 3 && !q.Shared:
		return 1, math.MaxInt32
	case i > 3 && q.Shared:
		return 0, q.Count
	}
	return 0, math.MaxInt32
}
