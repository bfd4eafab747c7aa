// Command ring passes each rank's number to the next: gobtl run -n 4 ./ring
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/btl/coll"
)

func main() {
	if err := btl.Run(context.Background(), ring); err != nil {
		log.Fatal(err)
	}
}

func ring(ctx context.Context, c *btl.Comm) error {
	const tag = 0
	next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	got := make([]int, 1)
	if _, err := c.SendRecv(ctx, next, tag, []int{c.Rank()}, previous, tag, got); err != nil {
		return err
	}
	sum, err := coll.AllreduceValue(ctx, c, got[0], coll.Sum)
	if err != nil {
		return err
	}
	fmt.Printf("rank %d got %d, and the sum is %d\n", c.Rank(), got[0], sum)
	return nil
}
