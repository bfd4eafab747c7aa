package btl

import "time"

// tick is how long transfers wait for the program's next call before the
// background goroutine takes them over. It also bounds the delay when a
// neighbour's message and this rank's arming miss each other.
const tick = time.Millisecond

// background makes progress while nobody polls. It runs without the lock.
func (e *engine) background() {
	for seen := uint64(0); e.ctx.Err() == nil; {
		woken := e.sleeper.Sleep()
		e.sleeper.SetAlarm(time.Now().Add(tick))
		last := seen
		if seen = e.pulse.Load(); seen != last && !woken {
			continue // the program is polling, and is not to be disturbed
		}
		e.mu.Lock()
		if e.dormant = false; !e.polling && !e.left && (e.armed || seen == last) {
			e.takeOverInBackground(woken)
			seen = e.polls
		}
		e.mu.Unlock()
	}
}

func (e *engine) takeOverInBackground(woken bool) {
	quiet := e.armed && !woken
	for e.step() {
		if quiet = false; e.mu.Wanted() {
			e.mu.Share()
		}
		if e.polling || e.left {
			return
		}
	}
	if quiet {
		e.dormant = true
		e.sleeper.SetAlarm(time.Time{})
	} else {
		e.handOver()
	}
}

// handOver leaves progress to the background goroutine.
func (e *engine) handOver() {
	if e.left {
		return
	}
	e.arm()
	if err := e.sleeper.Listen(); err != nil {
		e.log.Error().Err(err).Msg("cannot sleep on the devices")
	}
	if e.poll() || e.chores.Len() > 0 && !e.working {
		e.sleeper.Wake()
	}
}

func (e *engine) arm() {
	e.armed = true
	e.rouse()
	for _, d := range e.devices {
		if err := d.Arm(); err != nil {
			d.fail(err)
		}
	}
}

func (e *engine) disarm() {
	e.armed = false
	e.rouse()
	for _, d := range e.devices {
		d.Disarm()
	}
}

// rouse has the background goroutine look again within a tick.
func (e *engine) rouse() {
	if e.dormant {
		e.dormant = false
		e.sleeper.SetAlarm(time.Now().Add(tick))
	}
}

// delegate follows a call that starts work and returns. While the program polls
// now and then, the work waits for that; otherwise it must not wait for a device.
func (e *engine) delegate() {
	if e.armed && (e.chores.Len() > 0 || len(e.blocked) > 0) {
		e.nudge()
	}
}

// nudge follows a change that no device signals.
func (e *engine) nudge() {
	e.stir()
	if !e.polling {
		e.sleeper.Wake()
	}
}
