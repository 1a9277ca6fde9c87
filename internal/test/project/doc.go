// Package project holds the tests of the project as a whole: the order of
// imports, the listing of the public API, and the Go in the docs.
package project
