// Command cg solves Poisson's equation on a square grid by conjugate gradients.
// Each rank has a band of rows. The matrix is the five-point stencil, so a product
// needs a row from each neighbour, and each dot product is an Allreduce.
//
//	gobtl run -n 4 ./cg -n 512
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/btl/coll"
)

const (
	tolerance = 1e-10 // of the residual, relative to the right-hand side
	tagHalo   = 0
)

func main() {
	n := flag.Int("n", 128, "points along each side")
	flag.Parse()
	if err := btl.Run(context.Background(), func(ctx context.Context, c *btl.Comm) error { return run(ctx, c, *n) }); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, c *btl.Comm, n int) error {
	if n < c.Size() {
		return fmt.Errorf("-n %d: give at least a row for each of the %d ranks", n, c.Size())
	}
	g := newGrid(c, n)
	b := slices.Repeat([]float64{1}, g.points)
	x, iterations, err := g.solve(ctx, b)
	if err != nil {
		return err
	}

	// The solver's own residual drifts with rounding, so compute b - Ax afresh.
	r := make([]float64, g.points)
	if err := g.multiply(ctx, r, x); err != nil {
		return err
	}
	addScaled(r, b, -1, r)
	squared, err := g.dot(ctx, r, r)
	if err == nil && c.Rank() == 0 {
		fmt.Printf("%d iterations, relative residual %.3g\n", iterations, math.Sqrt(squared)/float64(n))
	}
	return err
}

// A grid is one rank's rows of n points. A vector holds a value for each of those points.
type grid struct {
	c            *btl.Comm
	n, points    int
	up, down     int       // the neighbouring ranks
	above, below []float64 // their nearest rows; zero at the grid's edges
}

func newGrid(c *btl.Comm, n int) *grid {
	rows := n*(c.Rank()+1)/c.Size() - n*c.Rank()/c.Size()
	g := &grid{c: c, n: n, points: rows * n, up: c.Rank() - 1, down: c.Rank() + 1, above: make([]float64, n), below: make([]float64, n)}
	if g.up < 0 {
		g.up = btl.NoRank
	}
	if g.down == c.Size() {
		g.down = btl.NoRank
	}
	return g
}

// solve returns the x for which Ax = b. All ranks stop together, since
// AllreduceValue gives each the same bits.
func (g *grid) solve(ctx context.Context, b []float64) (x []float64, iterations int, err error) {
	x, r, p, ap := make([]float64, g.points), slices.Clone(b), slices.Clone(b), make([]float64, g.points)
	rr, err := g.dot(ctx, r, r)
	if err != nil {
		return nil, 0, err
	}
	for goal := rr * tolerance * tolerance; rr > goal; iterations++ {
		if err := g.multiply(ctx, ap, p); err != nil {
			return nil, 0, err
		}
		pap, err := g.dot(ctx, p, ap)
		if err != nil {
			return nil, 0, err
		}
		addScaled(x, x, rr/pap, p)
		addScaled(r, r, -rr/pap, ap)
		previous := rr
		if rr, err = g.dot(ctx, r, r); err != nil {
			return nil, 0, err
		}
		addScaled(p, r, rr/previous, p)
	}
	return x, iterations, nil
}

// multiply sets y to Ax.
func (g *grid) multiply(ctx context.Context, y, x []float64) error {
	n := g.n
	err := btl.WaitAll(ctx,
		g.c.Irecv(g.up, tagHalo, g.above), g.c.Irecv(g.down, tagHalo, g.below),
		g.c.Isend(g.up, tagHalo, x[:n]), g.c.Isend(g.down, tagHalo, x[len(x)-n:]))
	if err != nil {
		return err
	}
	for start := 0; start < len(x); start += n {
		above, here, below, out := g.above, x[start:][:n], g.below, y[start:][:n]
		if start > 0 {
			above = x[start-n:]
		}
		if start+n < len(x) {
			below = x[start+n:]
		}
		for j := range n {
			out[j] = 4*here[j] - above[j] - below[j]
		}
		for j := range n - 1 {
			out[j] -= here[j+1]
			out[j+1] -= here[j]
		}
	}
	return nil
}

func (g *grid) dot(ctx context.Context, a, b []float64) (float64, error) {
	sum := 0.0
	for i := range a {
		sum += a[i] * b[i]
	}
	return coll.AllreduceValue(ctx, g.c, sum, coll.Sum)
}

// addScaled sets dst to a + factor*b.
func addScaled(dst, a []float64, factor float64, b []float64) {
	for i := range dst {
		dst[i] = a[i] + factor*b[i]
	}
}
