package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/examples/internal/jobtest"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

const answer = "9592 primes below 100000; the largest is 99991\n"

func TestAllWorkersLive(t *testing.T) {
	assert.Equal(t, answer, jobtest.Output(t, 3))
}

func TestTheWorkIsFinishedAlthoughAWorkerIsKilled(t *testing.T) {
	for _, device := range []string{"shm", "tcp"} {
		stdout, stderr, err := jobtest.Run(t, spawn.Job{Ranks: 4, KeepGoing: true, Args: []string{"-kill", "2"}, Env: []string{"GOBTL_DEVICES=" + device}})
		assert.Equal(t, "worker 2 is lost; its task goes to another\n"+answer, stdout)
		var failure *spawn.Failure
		require.ErrorAs(t, err, &failure)
		require.Len(t, failure.Exits, 1, stderr)
		assert.Equal(t, 2, failure.Exits[0].Rank)
		assert.Equal(t, syscall.SIGKILL, failure.Exits[0].Status.Signal())
	}
}

func TestTheManagerGivesUpWithNoWorkerLeft(t *testing.T) {
	_, stderr, err := jobtest.Run(t, spawn.Job{Ranks: 2, KeepGoing: true, Args: []string{"-kill", "1"}})
	require.Error(t, err)
	assert.Contains(t, stderr, "no worker is running")
}
