// Package btl moves tagged messages between the ranks of a parallel job, over
// shared memory, RDMA adapters or TCP.
//
// A program passes its work to [Run], and is started on several ranks by gobtl
// run, srun or mpiexec. Tests use [RunLocal]. These promises hold on every device:
//
//   - A buffer is a slice of any type without pointers, of any length, in any
//     memory. Counts are in elements.
//   - Messages between two ranks match in the order sent. A rank may send to itself.
//   - Point-to-point calls are safe from any number of goroutines, and a posted
//     transfer makes progress while the program computes or sleeps.
//   - Once [Comm.Send] or [Comm.Recv] returns, the buffer is the caller's again.
//   - Whatever depends on a rank that has died, or has finished, ends with [ErrPeerLost].
//
// The package never exits the process or prints to standard output.
package btl
