// Package launch joins a process to its job under whichever launcher started it.
package launch

import "context"

// An Exchange tells a rank who it is and carries small values between the
// ranks of a job. Its methods are called one at a time, except that Close may
// interrupt another.
type Exchange interface {
	// Rank is this process's number, from 0 to Size()-1.
	Rank() int
	Size() int

	// Publish stores a value under this rank and key. Keys are short lower-case
	// words, each published at most once by a rank.
	Publish(ctx context.Context, key string, value []byte) error

	// Barrier returns once every rank has called it as often as this one has.
	Barrier(ctx context.Context) error

	// Lookup returns what a rank published before a Barrier that has returned.
	// It is called whenever a new peer is first used, up to Close.
	Lookup(ctx context.Context, rank int, key string) ([]byte, error)

	// Close tells the launcher that this rank is done with it. It waits for no other rank.
	Close() error
}
