package command

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

// A plan is what a command line asks for.
type plan struct {
	bench.Benchmark
	options bench.Options
	sizes   []int
	ranks   int // 0 for as many as the launcher started, or else two
	format  report.Format
	columns report.Columns
}

// flags holds a command line as it was typed.
type flags struct {
	*pflag.FlagSet
	options                          bench.Options
	sizes, buffers, datatype         string
	warmup, pairs, ranks, printRate  int
	csv, json, spread, help, version bool
}

func newFlags(b bench.Benchmark) *flags {
	f := &flags{FlagSet: pflag.NewFlagSet(b.Name, pflag.ContinueOnError), buffers: "single", sizes: "0", datatype: datatypeOf(b)}
	f.SortFlags = false
	f.SetOutput(io.Discard)
	o := &f.options
	if !b.NoData {
		f.StringVarP(&f.sizes, "message-size", "m", fmt.Sprintf("%d:%d", b.ElementSize(), b.MaxSize), "sizes in bytes, doubling over `[MIN:]MAX`")
	}
	f.IntVarP(&o.Iterations, "iterations", "i", 0, "time `N` iterations"+defaultCounts(b.Small.Iterations, b.Large.Iterations))
	f.IntVarP(&f.warmup, "warmup", "x", 0, "run `N` untimed iterations first"+defaultCounts(b.Small.Warmup, b.Large.Warmup))
	f.DurationVar(&o.Time, "time", 0, "run each size for a `TIME` such as 100ms, instead of -i and -x")
	if b.Window > 0 {
		f.IntVarP(&o.Window, "window-size", "W", b.Window, "keep `N` messages in flight")
	}
	switch b.Ranks {
	case bench.ManyPairs:
		f.IntVarP(&f.pairs, "pairs", "p", 0, "run `N` pairs of ranks (default 1, or a launcher's whole job)")
	case bench.AnyRanks:
		f.IntVarP(&f.ranks, "ranks", "n", 0, "run `N` ranks (default 2, or a launcher's whole job)")
	}
	if b.Ranks != bench.AnyRanks {
		f.StringVarP(&f.buffers, "buffer-num", "b", f.buffers, "`MODE` multiple gives each message its own buffer")
	}
	if !b.NoData {
		f.BoolVar(&o.Alloc, "alloc", false, "take the buffers from Comm.Alloc")
		f.BoolVar(&o.Touch, "touch", false, "write every message before sending it and read it after")
		f.BoolVarP(&o.Validate, "validation", "c", false, "check every byte received")
		f.IntVarP(&o.Repeats, "validation-warmup", "u", 0, "with -c, run each iteration `N` more times untimed")
		f.StringVarP(&f.datatype, "type", "T", f.datatype, "OSU's `TYPE` of element; only the default is offered")
	}
	f.Float64SliceVarP(&o.Percentiles, "tail-lat", "z", nil, "add a `LIST` of percentiles, as in -z or -z90,99.9")
	tail := f.Lookup("tail-lat")
	tail.NoOptDefVal, tail.DefValue = "50,90,99", ""
	if hasPairsHeading(b) {
		f.IntVarP(&f.printRate, "print-rate", "R", 1, "`N` is 1 to show the message rate, 0 to hide it")
	}
	if b.Ranks != bench.OnePair && b.Unit == report.Microseconds {
		f.BoolVarP(&f.spread, "full", "f", false, "add the minimum and maximum over the ranks, and the iterations")
	}
	f.BoolVar(&f.csv, "csv", false, "print comma-separated values")
	f.BoolVar(&f.json, "json", false, "print one JSON document at the end")
	f.BoolVarP(&f.version, "version", "v", false, "print the version")
	f.BoolVarP(&f.help, "help", "h", false, "print this help")
	return f
}

func hasPairsHeading(b bench.Benchmark) bool { return b.Ranks == bench.ManyPairs && b.Window > 0 }

func datatypeOf(b bench.Benchmark) string {
	if b.Floats {
		return "mpi_float"
	}
	return "mpi_char"
}

func defaultCounts(small, large int) string {
	if small == large {
		return fmt.Sprintf(" (default %d)", small)
	}
	return fmt.Sprintf(" (default %d, or %d above %d bytes)", small, large, bench.LargeSize)
}

var attachedPercentiles = regexp.MustCompile(`^-z(\d)`)

// parse reads args. OSU attaches an optional value to its flag, where pflag wants "=".
func (f *flags) parse(args []string) error {
	var rewritten []string
	for _, arg := range args {
		rewritten = append(rewritten, attachedPercentiles.ReplaceAllString(arg, "-z=$1"))
	}
	return f.Parse(rewritten)
}

// plan checks the flags and turns them into a plan.
func (f *flags) plan(b bench.Benchmark) (plan, error) {
	if err := f.check(b); err != nil {
		return plan{}, err
	}
	sizes, err := parseSizes(f.sizes, b.MaxSize)
	if err != nil {
		return plan{}, fmt.Errorf("-m %s: %w", f.sizes, err)
	}
	// Doubling from 0 or 1 passes sizes that hold no whole element. The last stays, to be refused.
	last := sizes[len(sizes)-1]
	sizes = slices.DeleteFunc(sizes, func(size int) bool { return size > 0 && size < min(b.ElementSize(), last) })
	p := plan{
		Benchmark: b, options: f.options, sizes: sizes, ranks: cmp.Or(f.ranks, 2*f.pairs),
		columns: report.Columns{Pairs: hasPairsHeading(b), MessageRate: f.printRate == 1, Spread: f.spread},
	}
	p.options.SeparateBuffers = f.buffers == "multiple"
	if f.Changed("warmup") {
		p.options.Warmup = &f.warmup
	}
	switch {
	case f.csv:
		p.format = report.CSV
	case f.json:
		p.format = report.JSON
	}
	return p, cmp.Or(b.Check(last, p.options), b.Check(sizes[0], p.options))
}

// check refuses what Benchmark.Check cannot see, such as a zero that it would take for "default".
func (f *flags) check(b bench.Benchmark) error {
	o := f.options
	switch words := strings.Join(f.Args(), " "); {
	case words != "" && words != "H H": // OSU's way to ask for host memory at both ends
		return fmt.Errorf("unexpected argument %q", words)
	case f.Changed("iterations") && o.Iterations < 1:
		return fmt.Errorf("-i %d: at least 1 iteration is needed", o.Iterations)
	case f.Changed("window-size") && o.Window < 1:
		return fmt.Errorf("-W %d: a window holds at least 1 message", o.Window)
	case f.Changed("time") && o.Time <= 0:
		return fmt.Errorf("--time %v: give a positive time, such as 100ms", o.Time)
	case f.Changed("pairs") && (f.pairs < 1 || f.pairs > mostPairs):
		return fmt.Errorf("-p %d: give from 1 to %d pairs", f.pairs, mostPairs)
	case f.Changed("ranks") && f.ranks < 2:
		return fmt.Errorf("-n %d: at least 2 ranks are needed", f.ranks)
	case f.buffers != "single" && f.buffers != "multiple":
		return fmt.Errorf("-b %s: give single or multiple", f.buffers)
	case f.Changed("buffer-num") && f.buffers == "single" && o.Touch:
		return errors.New("--touch needs a buffer per message: leave out -b single")
	case f.printRate != 0 && f.printRate != 1:
		return fmt.Errorf("-R %d: give 0 or 1", f.printRate)
	case !strings.EqualFold(f.datatype, datatypeOf(b)):
		return fmt.Errorf("-T %s: only %s is offered", f.datatype, datatypeOf(b))
	case f.csv && f.json:
		return errors.New("choose one of --csv and --json")
	}
	return nil
}

const mostPairs = spawn.MaxRanks / 2

// parseSizes reads OSU's MAX, MIN:MAX, MIN: and :MAX.
func parseSizes(text string, defaultMax int) ([]int, error) {
	first, last, hasMin := strings.Cut(text, ":")
	if !hasMin {
		first, last = "", text
	}
	most, mostErr := strconv.Atoi(cmp.Or(last, strconv.Itoa(defaultMax)))
	least, leastErr := strconv.Atoi(cmp.Or(first, strconv.Itoa(min(1, most))))
	switch {
	case first+last == "" || leastErr != nil || mostErr != nil || least < 0 || most < 0:
		return nil, errors.New("give sizes in bytes as MAX, MIN:MAX or MIN:, such as 8:65536")
	case least > most:
		return nil, fmt.Errorf("the smallest size, %d, is above the largest, %d", least, most)
	}
	return bench.Sizes(least, most), nil
}

func (f *flags) usage(b bench.Benchmark) string {
	sizes, validate := " -m 8:65536", " -c"
	if b.NoData {
		sizes, validate = "", ""
	}
	return fmt.Sprintf(`%[2]s

Usage:
  %[1]s [flags]

Under a launcher (gobtl run, mpiexec, mpirun, srun) it is one rank of the job.
With none, it starts its own ranks on this host, bound to separate cores.

Examples:
  %[1]s
  %[1]s%[4]s --time 100ms --csv > result.csv
  GOBTL_DEVICES=mlx5_0 srun -N 2 -n 2 --mpi=pmi2 %[1]s%[5]s

Flags:
%[3]s`, b.Name, b.Summary, f.FlagUsagesWrapped(110), sizes, validate)
}
