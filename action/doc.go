// Package action is the vocabulary of Unless: an [Action], its [State], the
// [Event] that moves it from one to the next, and a command's [Outcome].
//
// Programs meet these in results and histories. They give commands through package scheduler.
package action
