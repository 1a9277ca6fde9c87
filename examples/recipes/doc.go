// Package recipes holds the code of docs/recipes.md. Each test file has one recipe, and shows
// on fake time that it works, and what its options change.
package recipes
