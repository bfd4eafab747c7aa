package params

import (
	"encoding/json"
	"fmt"
)

// Resolved holds a device's settings and where each came from.
type Resolved struct {
	Settings
	Matched bool   // an entry other than a default one applies
	Entry   string // the name of the entry with the last word, if Matched

	origins map[string]string
}

// DefaultOrigin is the origin of a value that nothing sets.
const DefaultOrigin = "default"

// Origin says where a key's value came from, such as "site.ini [QLogic]" or
// "GOBTL_MTU". It is empty if there is no such key.
func (r Resolved) Origin(key string) string { return r.origins[key] }

// A Value is one resolved setting.
type Value struct {
	Key  string
	Text string // as it would be written in a file
	From string // its origin

	json any
}

// Values are settings in the order of [Keys].
type Values []Value

// Values returns every setting with its origin.
func (r Resolved) Values() Values {
	values := make(Values, len(table))
	for i, key := range table {
		values[i] = key.read(&r.Settings)
		values[i].From = r.Origin(key.Name)
	}
	return values
}

// MarshalJSON writes {"mtu":{"value":4096,"from":"..."},...}, keeping the order.
func (values Values) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, v := range values {
		member, err := json.Marshal(struct {
			Value any    `json:"value"`
			From  string `json:"from"`
		}{v.json, v.From})
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = fmt.Appendf(out, "%q:%s", v.Key, member)
	}
	return append(out, '}'), nil
}

func (r *Resolved) apply(origin string, assignments ...assignment) {
	for _, a := range assignments {
		a.set(&r.Settings)
		r.origins[a.key] = origin
	}
}

// defaults returns the table's values.
func defaults() Resolved {
	r := Resolved{origins: make(map[string]string, len(table))}
	for _, key := range table {
		set, err := key.parse(key.Default)
		if err != nil {
			panic(fmt.Sprintf("params: the default of %s: %v", key.Name, err))
		}
		r.apply(DefaultOrigin, assignment{key: key.Name, set: set})
	}
	return r
}
