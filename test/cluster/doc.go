// Package cluster tests whole jobs as a site runs them: under each launcher,
// across hosts, and on Soft-RoCE.
package cluster
