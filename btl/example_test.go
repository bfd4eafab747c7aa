package btl_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/gobtl/gobtl/btl"
)

func ExampleRunLocal() {
	// Each rank passes its number to the next, around a ring.
	heard := make([]int, 4)
	err := btl.RunLocal(context.Background(), len(heard), func(ctx context.Context, c *btl.Comm) error {
		me, n := c.Rank(), c.Size()
		_, err := c.SendRecv(ctx, (me+1)%n, 0, []int{me}, (me+n-1)%n, 0, heard[me:me+1])
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(heard)
	// Output: [3 0 1 2]
}

func ExampleComm_Send() {
	const tag = 7
	err := btl.RunLocal(context.Background(), 2, func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == 0 {
			return c.Send(ctx, 1, tag, []float64{1.5, 2.5, 4})
		}
		buf := make([]float64, 8)
		status, err := c.Recv(ctx, 0, tag, buf)
		if err != nil {
			return err
		}
		fmt.Println(buf[:status.Count])
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.5 2.5 4]
}

func ExampleComm_Recv() {
	type point struct{ X, Y int32 }
	err := btl.RunLocal(context.Background(), 2, func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == 1 {
			return c.Send(ctx, 0, 42, []point{{1, 2}, {3, 4}})
		}
		buf := make([]point, 8)
		status, err := c.Recv(ctx, btl.AnySource, btl.AnyTag, buf)
		if err != nil {
			return err
		}
		fmt.Printf("rank %d sent %v with tag %d\n", status.Source, buf[:status.Count], status.Tag)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 1 sent [{1 2} {3 4}] with tag 42
}

func ExampleComm_Isend() {
	// Each rank swaps its edge cells with both neighbours.
	err := btl.RunLocal(context.Background(), 3, func(ctx context.Context, c *btl.Comm) error {
		const leftward, rightward = 0, 1
		me, n := c.Rank(), c.Size()
		left, right := (me+n-1)%n, (me+1)%n
		cells := []int{0, 10*me + 1, 10*me + 2, 0}
		err := btl.WaitAll(ctx,
			c.Irecv(left, rightward, cells[0:1]),
			c.Isend(left, leftward, cells[1:2]),
			c.Isend(right, rightward, cells[2:3]),
			c.Irecv(right, leftward, cells[3:4]),
		)
		if err == nil && me == 1 {
			fmt.Println(cells)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [2 11 12 21]
}

func ExampleComm_RecvAlloc() {
	err := btl.RunLocal(context.Background(), 2, func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == 0 {
			return c.Send(ctx, 1, 0, []byte("of any length"))
		}
		message, _, err := c.RecvAlloc[byte](ctx, 0, 0)
		if err != nil {
			return err
		}
		fmt.Printf("%d bytes: %s\n", len(message), message)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 13 bytes: of any length
}

func ExampleComm_Alloc() {
	err := btl.RunLocal(context.Background(), 2, func(ctx context.Context, c *btl.Comm) error {
		buf, err := c.Alloc[float64](1 << 16)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			for i := range buf {
				buf[i] = float64(i)
			}
			err = c.Send(ctx, 1, 0, buf)
		} else if _, err = c.Recv(ctx, 0, 0, buf); err == nil {
			fmt.Println(buf[len(buf)-1])
		}
		return errors.Join(err, c.Free(buf))
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 65535
}

func ExampleComm_Split() {
	// Six ranks form two rows of three.
	err := btl.RunLocal(context.Background(), 6, func(ctx context.Context, c *btl.Comm) error {
		row, err := c.Split(ctx, c.Rank()/3, c.Rank())
		if err != nil {
			return err
		}
		if c.Rank() == 4 {
			fmt.Printf("rank 4 is rank %d of %d in its row\n", row.Rank(), row.Size())
		}
		return row.Close(ctx)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 4 is rank 1 of 3 in its row
}
