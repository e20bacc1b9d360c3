"""This package turns a trace into a program: it decides which rule each step gets, and notes what it has assumed.

Start at `build`, which makes a `Program`. `outline` describes each step, `selectors` and `assignment` match the user's
rules against those descriptions, and `auto` has the default rules. A `Plan` is the program as users see it.
"""
