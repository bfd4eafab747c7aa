// Package coll holds the operations in which all ranks of a Comm take part.
//
// Every rank calls the same collectives in the same order, with the same root,
// element type and lengths. Ranks that do not all get an error: [ErrMismatch]
// where the difference is seen, and btl.ErrPeerLost elsewhere. No call returns
// before every rank has made it.
//
// Reductions work in place, and blocks lie end to end in rank order.
//
// Arguments that one rank can see are wrong are refused before anything is sent,
// and leave the Comm usable. After any other error the buffers that the call
// writes hold anything, and later collectives on that Comm fail. A Comm runs one
// collective at a time; Dup gives another.
package coll
