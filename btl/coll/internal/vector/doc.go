// Package vector adds slices of numbers with the processor's vector instructions.
package vector
