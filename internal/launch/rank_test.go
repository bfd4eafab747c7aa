package launch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/gobtl/gobtl/internal/launch"
)

// roleVariable makes the test binary a rank that plays one of the roles.
const roleVariable = "LAUNCH_TEST_ROLE"

var roles = map[string]func(context.Context, launch.Exchange) error{
	"swap": func(ctx context.Context, x launch.Exchange) error {
		return errors.Join(swap(ctx, x), x.Close())
	},
	"introduce": func(_ context.Context, x launch.Exchange) error {
		fmt.Println("launched:", launch.Launched())
		return x.Close()
	},
	"parent":    parent,
	"desert":    desert,
	"interrupt": interrupt,
}

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	x, err := launch.Detect(ctx)
	if err == nil {
		err = role(ctx, x)
	}
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Printf("rank %d of %d\n", x.Rank(), x.Size())
}

// The lengths lie on both sides of a PMI-1 piece.
var valueLengths = map[string]int{"empty": 0, "short": 1, "under": 479, "exact": 480, "over": 481, "long": 5000}

// valueOf is binary, and ends in a zero byte.
func valueOf(rank, length int) []byte {
	value := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(rank), byte(length)}).Read(value[:max(length-1, 0)])
	return value
}

// swap publishes values in two rounds and checks those of every rank, late in the job too.
func swap(ctx context.Context, x launch.Exchange) error {
	for _, round := range []string{"first", "second"} {
		for key, length := range valueLengths {
			if err := x.Publish(ctx, round+key, valueOf(x.Rank(), length)); err != nil {
				return err
			}
		}
		if err := x.Barrier(ctx); err != nil {
			return err
		}
		for rank := range x.Size() {
			for key, length := range valueLengths {
				value, err := x.Lookup(ctx, rank, round+key)
				if err != nil {
					return err
				}
				if !bytes.Equal(value, valueOf(rank, length)) {
					return fmt.Errorf("%s of rank %d is %x", round+key, rank, value)
				}
			}
		}
	}
	return nil
}

// parent checks that neither a second Detect nor a child can take its place.
func parent(ctx context.Context, x launch.Exchange) error {
	if _, err := launch.Detect(ctx); err == nil || !launch.Launched() {
		return errors.New("the process joined twice")
	}
	child := exec.CommandContext(ctx, os.Args[0])
	child.Env = append(os.Environ(), roleVariable+"=introduce")
	if out, err := child.CombinedOutput(); string(out) != "launched: false\nrank 0 of 1\n" {
		return errors.Join(err, fmt.Errorf("the child said %q", out))
	}
	return errors.Join(swap(ctx, x), x.Close())
}

// desert has rank 1 die after joining, while the others wait for it.
func desert(ctx context.Context, x launch.Exchange) error {
	if x.Rank() == 1 {
		return syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	return x.Barrier(ctx)
}

// interrupt has rank 0 give up on a barrier that no other rank enters.
func interrupt(ctx context.Context, x launch.Exchange) error {
	if x.Rank() != 0 {
		<-ctx.Done()
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	return fmt.Errorf("barrier: %w; close: %v", x.Barrier(brief), x.Close() == nil)
}

// greetings is what n ranks print when all went well.
func greetings(n int) []string {
	var lines []string
	for rank := range n {
		lines = append(lines, fmt.Sprintf("rank %d of %d", rank, n))
	}
	return lines
}
