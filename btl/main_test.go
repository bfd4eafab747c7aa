package btl_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/verbs/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// patience turns a hang into an error that lists what is pending.
	patience = time.Minute

	// small is eager and large is announced, whatever the device's defaults.
	small = 100
	large = 300 << 10
)

// A setup is settings as key=value, with spaces between them.
type setup string

var everyDevice = func() []setup {
	models, err := model.Ports()
	if err != nil {
		panic(err)
	}
	setups := []setup{"devices=shm", "devices=tcp"}
	for _, port := range models {
		setups = append(setups, setup("devices="+port.Device))
	}
	return setups
}()

var everyPath = append([]setup{
	"devices=shm single_copy=0", "devices=shm use_eager_rdma=0", "devices=shm max_inline_data=0",
}, everyDevice...)

func (s setup) options() []btl.Option {
	opts := []btl.Option{btl.WithLogger(zerolog.Nop()), btl.WithSetting("spin_time", "50us")}
	for setting := range strings.FieldsSeq(string(s)) {
		key, value, _ := strings.Cut(setting, "=")
		opts = append(opts, btl.WithSetting(key, value))
	}
	return opts
}

// A rank is one rank's view of a test. A failed requirement ends the rank, and so the job.
type rank struct {
	*btl.Comm
	*require.Assertions
	ctx context.Context
}

// panicking fails a requirement by panicking, which RunLocal reports as the job's first failure.
type panicking struct{}

func (panicking) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (panicking) FailNow()                          {}

func runJob(t *testing.T, n int, s setup, program func(r rank), opts ...btl.Option) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return btl.RunLocal(ctx, n, func(ctx context.Context, c *btl.Comm) error {
		program(rank{c, require.New(panicking{}), ctx})
		return nil
	}, append(s.options(), opts...)...)
}

// runOn runs a job of n ranks on each setup, with more settings added.
func runOn(t *testing.T, setups []setup, n int, more setup, program func(r rank)) {
	for _, s := range setups {
		t.Run(strings.TrimPrefix(string(s), "devices="), func(t *testing.T) {
			require.NoError(t, runJob(t, n, s+" "+more, program))
		})
	}
}

// runUnlike runs a job whose ranks each have a setup of their own.
func runUnlike(ctx context.Context, setups []setup, fn func(context.Context, *btl.Comm) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var ranks errgroup.Group
	for i, exchange := range launch.InProcess(len(setups)) {
		ranks.Go(func() error { return btl.Run(ctx, fn, append(setups[i].options(), btl.WithExchange(exchange))...) })
	}
	return ranks.Wait()
}

var noise = func() []byte {
	noise := make([]byte, 6<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return noise
}()

// text returns the bytes of the message with this number, which nobody may change.
func text(number, size int) []byte { return noise[number%(1<<20):][:size:size] }

// other is the peer in a job of two.
func (r rank) other() int { return 1 - r.Rank() }

func (r rank) send(to, tag int, data []byte) { r.NoError(r.Send(r.ctx, to, tag, data)) }

// expect receives a message and checks its bytes.
func (r rank) expect(from, tag int, want []byte) btl.Status {
	got := make([]byte, len(want)+1)
	status, err := r.Recv(r.ctx, from, tag, got)
	r.NoError(err)
	r.same(want, got[:status.Bytes])
	return status
}

func (r rank) same(want, got []byte) {
	r.Equal(len(want), len(got), "length")
	r.True(bytes.Equal(want, got), "the %d bytes differ", len(want))
}

func (r rank) wait(requests ...btl.Request) { r.NoError(btl.WaitAll(r.ctx, requests...)) }

// meet returns when all that the other ranks sent before their meet has arrived or been announced.
func (r rank) meet() { r.NoError(meet(r.ctx, r.Comm, btl.MaxTag)) }

func meet(ctx context.Context, c *btl.Comm, tag int) error {
	var requests []btl.Request
	for peer := range c.Size() {
		if peer != c.Rank() {
			requests = append(requests, c.Isend[byte](peer, tag, nil), c.Irecv[byte](peer, tag, nil))
		}
	}
	return btl.WaitAll(ctx, requests...)
}

// soon returns a context whose deadline is about to pass.
func (r rank) soon() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, 20*time.Millisecond)
	context.AfterFunc(ctx, cancel)
	return ctx
}

func (r rank) dump() string {
	var b strings.Builder
	r.NoError(r.Dump(&b))
	return b.String()
}
