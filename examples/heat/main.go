// Command heat solves the heat equation on a square plate with one hot edge.
// Each rank has a band of rows, and computes its inner rows while the outer ones
// travel to its neighbours. The result is the same on any number of ranks.
//
//	gobtl run -n 4 ./heat -n 512 -steps 1000
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/btl/coll"
)

const (
	hotEdge   = 100
	diffusion = 0.2 // per step; stable up to 0.25
	tagHalo   = 0
)

func main() {
	n, steps := flag.Int("n", 256, "points along each side"), flag.Int("steps", 500, "time steps")
	flag.Parse()
	err := btl.Run(context.Background(), func(ctx context.Context, c *btl.Comm) error {
		plate, err := solve(ctx, c, *n, *steps)
		if err != nil || c.Rank() != 0 {
			return err
		}
		sum := 0.0
		for _, temperature := range plate {
			sum += temperature
		}
		fmt.Printf("mean temperature after %d steps: %v\n", *steps, sum/float64(len(plate)))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

// A band is a rank's rows of n points, numbered from 1, between two halo rows.
type band struct {
	n      int
	points []float64
}

func (b band) row(i int) []float64 { return b.points[i*b.n:][:b.n] }

// advance computes row i from the step before. The first and last columns stay cold.
func (b band) advance(old band, i int) {
	above, here, below, next := old.row(i-1), old.row(i), old.row(i+1), b.row(i)
	for j := 1; j < b.n-1; j++ {
		next[j] = here[j] + diffusion*(above[j]+below[j]+here[j-1]+here[j+1]-4*here[j])
	}
}

// solve returns the whole plate on rank 0.
func solve(ctx context.Context, c *btl.Comm, n, steps int) ([]float64, error) {
	if n < 1 || steps < 0 {
		return nil, fmt.Errorf("-n %d -steps %d: give at least 1 point and 0 steps", n, steps)
	}
	working := min(c.Size(), n) // further ranks get no rows
	counts := make([]int, c.Size())
	for rank := range working {
		counts[rank] = (n*(rank+1)/working - n*rank/working) * n
	}
	rows := counts[c.Rank()] / n
	now, next := band{n, make([]float64, (rows+2)*n)}, band{n, make([]float64, (rows+2)*n)}

	up, down := c.Rank()-1, c.Rank()+1
	if c.Rank() == 0 {
		up = btl.NoRank
		for j := range n {
			now.row(0)[j], next.row(0)[j] = hotEdge, hotEdge
		}
	}
	if down == working {
		down = btl.NoRank
	}

	for step := 0; step < steps && rows > 0; step++ {
		halos := [...]btl.Request{
			c.Irecv(up, tagHalo, now.row(0)), c.Irecv(down, tagHalo, now.row(rows+1)),
			c.Isend(up, tagHalo, now.row(1)), c.Isend(down, tagHalo, now.row(rows)),
		}
		for i := 2; i < rows; i++ {
			next.advance(now, i)
		}
		if err := btl.WaitAll(ctx, halos[:]...); err != nil {
			return nil, err
		}
		next.advance(now, 1)
		next.advance(now, rows)
		now, next = next, now
	}

	var plate []float64
	if c.Rank() == 0 {
		plate = make([]float64, n*n)
	}
	return plate, coll.Gatherv(ctx, c, 0, now.points[n:][:rows*n], plate, counts)
}
