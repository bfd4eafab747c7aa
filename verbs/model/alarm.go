package model

import "errors"

// ring wakes a sleeper for news that the wire's descriptor does not show.
func (d *device) ring() {
	if d.armed {
		d.bell.Ring()
	}
}

func (d *device) Descriptor() int { return d.bell.Descriptor() }

func (d *device) Arm() error {
	d.enter()
	defer d.leave()
	d.armed = true
	return errors.Join(d.bell.Silence(), d.wire.Arm())
}

func (d *device) Disarm() {
	d.enter()
	defer d.leave()
	d.armed = false
	d.wire.Disarm()
}
