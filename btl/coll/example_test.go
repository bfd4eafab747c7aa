package coll_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/btl/coll"
)

func ExampleAllreduce() {
	err := btl.RunLocal(context.Background(), 4, func(ctx context.Context, c *btl.Comm) error {
		totals := []float64{1, float64(c.Rank())}
		err := coll.Allreduce(ctx, c, totals, coll.Sum)
		if c.Rank() == 0 {
			fmt.Println(totals)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 6]
}

// An Op of the program's own finds the greatest value and who has it, as MPI_MAXLOC does.
func ExampleOp() {
	type located struct{ Value, Rank int }
	greatest := func(dst, a, b []located) {
		for i := range dst {
			if b[i].Value > a[i].Value {
				dst[i] = b[i]
			} else {
				dst[i] = a[i] // of the lower rank, in a tie
			}
		}
	}
	err := btl.RunLocal(context.Background(), 4, func(ctx context.Context, c *btl.Comm) error {
		best, err := coll.AllreduceValue(ctx, c, located{[]int{3, 9, 9, 4}[c.Rank()], c.Rank()}, greatest)
		if c.Rank() == 0 {
			fmt.Printf("%+v\n", best)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {Value:9 Rank:1}
}

// Ranks that know only their own count share the counts first.
func ExampleGatherv() {
	err := btl.RunLocal(context.Background(), 3, func(ctx context.Context, c *btl.Comm) error {
		mine := slices.Repeat([]int{c.Rank()}, c.Rank()+1)
		counts := make([]int, c.Size())
		if err := coll.Allgather(ctx, c, []int{len(mine)}, counts); err != nil {
			return err
		}
		if c.Rank() != 0 {
			return coll.Gatherv(ctx, c, 0, mine, nil, counts)
		}
		total := 0
		for _, count := range counts {
			total += count
		}
		all := make([]int, total)
		err := coll.Gatherv(ctx, c, 0, mine, all, counts)
		fmt.Println(all)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 1 2 2 2]
}
