// Package newcomer follows the README from an empty folder.
package newcomer
