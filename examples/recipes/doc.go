// Package recipes holds the code of docs/recipes.md. Each test file has one recipe, and shows
// on fake time that it works and that its trap is real.
package recipes
