package btl

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/gobtl/gobtl/internal/mem"
)

// elementErrors remembers the verdict on each composite element type.
var elementErrors sync.Map // reflect.Type to error

// checkElement refuses a type whose bytes mean nothing in another process.
func checkElement[T any]() error {
	if mem.SizeOf[T]()%8 != 0 {
		return nil // a pointer would have aligned it
	}
	return checkType(reflect.TypeFor[T]())
}

func checkType(t reflect.Type) error {
	if t.Kind() <= reflect.Complex128 {
		return nil
	}
	verdict, known := elementErrors.Load(t)
	if !known {
		if path, culprit := findPointer(t); culprit != nil {
			where := "it"
			if path != "" {
				where = fmt.Sprintf("its field %s (%v)", path[1:], culprit)
			}
			verdict = fmt.Errorf("gobtl: a buffer cannot be a []%v: %s holds a pointer; use numbers, and arrays and structs of them, or encode it as []byte", t, where)
		}
		elementErrors.Store(t, verdict)
	}
	err, _ := verdict.(error)
	return err
}

// findPointer returns the first part of t that holds a pointer, and the fields that lead there.
func findPointer(t reflect.Type) (path string, culprit reflect.Type) {
	switch kind := t.Kind(); {
	case kind <= reflect.Complex128:
		return "", nil
	case kind == reflect.Array:
		return findPointer(t.Elem())
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if path, culprit := findPointer(field.Type); culprit != nil {
				return "." + field.Name + path, culprit
			}
		}
		return "", nil
	}
	return "", t
}
