package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
	"github.com/gobtl/gobtl/internal/mem"
)

const sizeVariable = "GOBTL_TEST_SIZE"

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]jobtest.Program{
		"all-to-all": allToAll, "thresholds": thresholds, "one-size": oneSize,
		"fresh-pages": freshPages, "children": children, "until-lost": untilLost,
	})
}

// contents is what a message with this seed holds.
func contents(size int, seed ...int) []byte {
	var key [32]byte
	for i, n := range seed {
		key[2*i], key[2*i+1] = byte(n), byte(n>>8)
	}
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

// swap exchanges a verified message with two neighbours.
func swap(ctx context.Context, c *btl.Comm, distance, size, round int) error {
	to, from := (c.Rank()+distance)%c.Size(), (c.Rank()+c.Size()-distance)%c.Size()
	got := make([]byte, size)
	if _, err := c.SendRecv(ctx, to, round, contents(size, c.Rank(), to, round), from, round, got); err != nil {
		return err
	}
	if !bytes.Equal(got, contents(size, from, c.Rank(), round)) {
		return fmt.Errorf("wrong bytes among the %d from rank %d", size, from)
	}
	return nil
}

func allToAll(ctx context.Context, c *btl.Comm) error {
	for round, size := range []int{0, 8, 3000, 70_000, 1<<20 + 3} {
		for distance := 1; distance < c.Size(); distance++ {
			if err := swap(ctx, c, distance, size, round); err != nil {
				return err
			}
		}
	}
	fmt.Printf("rank %d of %d verified\n", c.Rank(), c.Size())
	return nil
}

func oneSize(ctx context.Context, c *btl.Comm) error {
	size, err := strconv.Atoi(os.Getenv(sizeVariable))
	for round := 0; round < 3 && err == nil; round++ {
		err = swap(ctx, c, 1, size, round)
	}
	return err
}

// thresholds sends sizes on both sides of every switch of path to every rank, in
// a seeded order, and receives them with all kinds of wildcard.
func thresholds(ctx context.Context, c *btl.Comm) error {
	sizes := []int{0, 1}
	for _, edge := range []int{8, 240, 256, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 12 << 10, 16 << 10, 32 << 10, 64 << 10, 512 << 10, 1 << 20} {
		sizes = append(sizes, edge-1, edge, edge+1)
	}
	plan := func(from, to int) []int { return rand.New(rand.NewPCG(uint64(from), uint64(to))).Perm(len(sizes)) }

	var sends []btl.Request
	for to := range c.Size() {
		for n, i := range plan(c.Rank(), to) {
			sends = append(sends, c.Isend(to, n, contents(sizes[i], c.Rank(), to, n)))
		}
	}
	next, buf, random := make([]int, c.Size()), make([]byte, 1<<20+1), rand.New(rand.NewPCG(7, uint64(c.Rank())))
	for range sends {
		from, tag := random.IntN(c.Size()), btl.AnyTag
		if next[from] == len(sizes) || random.IntN(2) == 0 {
			from = btl.AnySource
		} else if random.IntN(2) == 0 {
			tag = next[from]
		}
		status, err := c.Recv(ctx, from, tag, buf)
		if err != nil {
			return err
		}
		from, n := status.Source, next[status.Source]
		if status.Tag != n || !bytes.Equal(buf[:status.Count], contents(sizes[plan(from, c.Rank())[n]], from, c.Rank(), n)) {
			return fmt.Errorf("message %d from rank %d is wrong or out of order: %+v", n, from, status)
		}
		next[from]++
	}
	return btl.WaitAll(ctx, sends...)
}

// freshPages transfers between addresses whose pages have been given back to the
// kernel since the last time, which a careless registration cache gets wrong.
func freshPages(ctx context.Context, c *btl.Comm) error {
	const size = 1 << 20
	seen := map[uintptr]bool{}
	transfer := func(buf []byte, round int) (reused bool, err error) {
		reused, seen[mem.Address(buf)] = seen[mem.Address(buf)], true
		if c.Rank() == 0 {
			copy(buf, contents(size, round))
			return reused, c.Send(ctx, 1, round, buf)
		}
		if _, err = c.Recv(ctx, 0, round, buf); err == nil && !bytes.Equal(buf, contents(size, round)) {
			err = fmt.Errorf("round %d delivered stale bytes", round)
		}
		return reused, err
	}
	for round := range 16 {
		reused, err := transfer(make([]byte, size), 2*round)
		if err != nil {
			return err
		}
		debug.FreeOSMemory()
		mapped, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return err
		}
		remapped, err := transfer(mapped, 2*round+1)
		if err = errors.Join(err, unix.Munmap(mapped)); err != nil {
			return err
		}
		fmt.Printf("rank %d: heap address reused %t, mapping reused %t\n", c.Rank(), reused, remapped)
	}
	return nil
}

// children starts processes while it transfers.
func children(ctx context.Context, c *btl.Comm) error {
	var both errgroup.Group
	both.Go(func() (err error) {
		for i := 0; i < 10 && err == nil; i++ {
			err = exec.CommandContext(ctx, "true").Run()
		}
		return err
	})
	both.Go(func() (err error) {
		for round := 0; round < 10 && err == nil; round++ {
			err = swap(ctx, c, 1, 300_000, round)
		}
		return err
	})
	return both.Wait()
}

// untilLost exchanges messages until a peer is lost, and then shows that the first two ranks can still talk.
func untilLost(ctx context.Context, c *btl.Comm) error {
	last := c.Size() - 1
	buf := make([]byte, 200_000)
	for round := 0; ; round++ {
		var err error
		switch c.Rank() {
		case 0:
			_, err = c.SendRecv(ctx, last, 0, make([]byte, len(buf)), last, 0, buf)
		case last:
			_, err = c.SendRecv(ctx, 0, 0, make([]byte, len(buf)), 0, 0, buf)
		default:
			_, err = c.Recv(ctx, last, 0, buf)
		}
		if errors.Is(err, btl.ErrPeerLost) {
			fmt.Printf("rank %d: %v\n", c.Rank(), err)
			break
		} else if err != nil {
			return err
		}
		if round == 3 {
			fmt.Printf("rank %d is under way\n", c.Rank())
		}
		time.Sleep(time.Millisecond)
	}
	if c.Rank() > 1 {
		return nil
	}
	_, err := c.SendRecv(ctx, 1-c.Rank(), 1, make([]byte, len(buf)), 1-c.Rank(), 1, buf)
	return err
}
