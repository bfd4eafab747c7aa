package roster

import (
	"time"

	"github.com/gobtl/gobtl/internal/control"
)

// hangUpLimit bounds the wait for a peer that does not read its last notes.
const hangUpLimit = time.Second

// A note is one value on an adopted connection. One of its fields is set, or none in the first.
type note struct {
	Departed  *Departure `json:",omitempty"` // the sender itself, as its last note, or another rank
	Closed    int        `json:",omitempty"` // this many ranks before the receiver do not run
	AllClosed bool       `json:",omitempty"` // the job is over; the sender's last note
	Severed   *severance `json:",omitempty"`
}

// A line is an adopted connection. Notes wait in its outbox, so that a peer that does not read blocks nobody.
type line struct {
	conn    *control.Conn
	outbox  []note
	writing bool
	hangUp  *time.Timer // set once the outbox holds the last note
}

// Adopt takes over a connection whose other end does the same. It is not called after Leave returns.
func (r *Roster) Adopt(conn *control.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adopt(conn)
}

func (r *Roster) adopt(conn *control.Conn) *line {
	l := &line{conn: conn}
	r.lines[l] = true
	r.tell(l, note{})
	for _, s := range r.severed {
		r.tell(l, note{Severed: s})
	}
	for _, d := range r.departed {
		r.tell(l, note{Departed: &d})
	}
	if r.farewell != nil {
		r.hangUp(l)
	}
	r.tasks.Go(func() { r.read(l) })
	return l
}

func (r *Roster) read(l *line) {
	defer func() {
		r.mu.Lock()
		delete(r.lines, l)
		r.mu.Unlock()
		_ = l.conn.Close()
	}()
	for heard := false; ; heard = true {
		n, _, err := l.conn.Receive[note]()
		switch {
		case err != nil && !heard: // the other end had no line yet, on which to say goodbye
			r.suspect(Departure{Rank: l.conn.Rank, Host: l.conn.Host, Cause: describe(err)})
			return
		case err != nil:
			r.depart(Departure{Rank: l.conn.Rank, Host: l.conn.Host, Cause: describe(err)})
			return
		case n.AllClosed:
			r.events.Departed(Departure{Rank: l.conn.Rank, Host: l.conn.Host})
			r.countClosed(r.size - 1)
			return
		case n.Departed != nil && n.Departed.Rank >= 0 && n.Departed.Rank < r.size:
			r.depart(*n.Departed)
		case n.Severed != nil && n.Severed.From >= 0 && n.Severed.From < r.size:
			if r.relay(n.Severed) && n.Severed.To == r.rank {
				r.events.Severed(n.Severed.From, n.Severed.Cause)
			}
		default:
			r.countClosed(n.Closed)
		}
	}
}

// tell queues a note. The caller holds the lock.
func (r *Roster) tell(l *line, n note) {
	if l.hangUp != nil {
		return
	}
	l.outbox = append(l.outbox, n)
	if !l.writing {
		l.writing = true
		r.tasks.Go(func() { r.write(l) })
	}
}

// sayFarewell sends every line its last note, unless that has been done. The caller holds the lock.
func (r *Roster) sayFarewell(last note) {
	if r.farewell != nil {
		return
	}
	r.farewell = &last
	for l := range r.lines {
		r.hangUp(l)
	}
}

// hangUp closes a line after its farewell. The caller holds the lock.
func (r *Roster) hangUp(l *line) {
	r.tell(l, *r.farewell)
	l.hangUp = time.AfterFunc(hangUpLimit, func() { _ = l.conn.Close() })
}

func (r *Roster) write(l *line) {
	for {
		r.mu.Lock()
		notes, hangUp := l.outbox, l.hangUp
		l.outbox, l.writing = nil, len(notes) > 0
		r.mu.Unlock()
		for _, n := range notes {
			_ = l.conn.Send(n) // reading reports a broken connection
		}
		if hangUp != nil {
			hangUp.Stop()
			_ = l.conn.Close()
		}
		if len(notes) == 0 {
			return
		}
	}
}
