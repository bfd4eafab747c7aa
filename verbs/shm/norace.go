//go:build !race

package shm

func showOrderToRaceDetector() {}
