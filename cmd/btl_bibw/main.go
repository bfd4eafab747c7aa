// Command btl_bibw measures the bandwidth of two ranks sending both ways.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.BiBandwidth, os.Args[1:], os.Stdout, os.Stderr))
}
