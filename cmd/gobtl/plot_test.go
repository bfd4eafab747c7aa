package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPlot(t *testing.T) {
	const table = "size,Latency (us)\n8,0.25\n4096,1.5\n"
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("ours.csv", []byte(table+table), 0o600))
	require.NoError(t, os.WriteFile("notes.txt", []byte("nothing\n"), 0o600))
	plot := func(args string) (status int, stderr string) {
		var errs strings.Builder
		return execute(strings.Fields("plot "+args), strings.NewReader(table), io.Discard, &errs), errs.String()
	}

	status, stderr := plot("ours.csv - -o out.svg --title Heading")
	require.Zero(t, status, stderr)
	for args, want := range map[string]string{
		"-o out.svg":                       "needs files",
		"ours.csv":                         "needs -o",
		"ours.csv -o ours.csv":             ".svg or .png",
		"ours.csv - --label a -o out.svg":  "not 1 for 2",
		"missing.csv -o out.svg":           "missing.csv: no such file",
		"ours.csv notes.txt -o out.svg":    "notes.txt: no results",
		"ours.csv -o no/such/folder/a.png": "no such file",
	} {
		status, stderr := plot(args)
		assert.Equal(t, 1, status, args)
		assert.Contains(t, stderr, want, args)
	}

	picture, err := os.ReadFile("out.svg") // which the failures have left alone
	require.NoError(t, err)
	for _, text := range []string{"Heading", "ours", "ours (2)", "standard input", "4K"} {
		assert.Contains(t, string(picture), ">"+text+"</text>")
	}
}

func TestPlotLabelsTellFilesApart(t *testing.T) {
	assert.Equal(t, []string{"a/out.txt", "b/out.txt"}, fileLabels([]string{"a/out.txt", "b/out.txt"}))
}
