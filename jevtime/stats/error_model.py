"""Every constant that decides how wide an interval is, or what is concluded from one. Each gives its source."""

# How often an interval may miss the truth. This is the usual convention.
ALPHA = 0.05

# A limit has one side, so each end of its interval is a 95% bound. The same convention.
LIMIT_ALPHA = 0.10

# A choice is called sure if it is made in this share of the simulated repeats of the run. The same convention.
SURE = 0.95

# Calls that are close in time go together, so their variance comes from batch means. Schmeiser, "Batch size effects in
# the analysis of simulation output" (1982), finds little gain beyond 10 to 30 batches.
BATCHES = 10
FEWEST_BATCHES = 4

# Ten values that only rise have an autocorrelation of 0.7, so ten batches can show no more than that.
MOST_AUTOCORRELATION = 0.7

# Few calls lie beyond a p95, too few to show that slow calls come in bursts. So a tail's dependence is read from a
# tail this many times as large. Set on the bursts and cold starts of `make bench BENCH=gate`.
WIDER_TAIL = 4

# The standard deviation of the logarithm of a whole run's speed, which no one run can show. Set in
# `make bench BENCH=gate`, as the least that keeps an unchanged judge green where the simulator wanders by 8%.
DRIFT = 0.063

# Two arms took turns if neither was ever this share of its calls ahead of the other. Two rounds give a half.
TURNS_APART = 0.6

# The rest are the product's own definitions, which docs/conclusions.md states.

# A sure change is still no finding below this: a share of the figure or, for a share, of what it missed.
TOLERANCE = 0.05
LEAST_TIME_MS = 1

# In a choice, two judges are equal within these.
EQUAL_SHARE = 0.02
EQUAL_COVERAGE = 0.05
EQUAL_COST = 0.10
EQUAL_TIME = 0.05

# What a judge gives up is said only against rivals whose accuracy is at most this much lower.
WORTH_A_LOOK = 0.10

# Two figures are called the same if their interval lies within a margin, which each figure scales by its own factor.
MARGIN_IN_ONE_RUN = 0.10
MARGIN_BETWEEN_RUNS = 0.25

# Accuracy is the balanced one where one label is more than this share of the gold.
LOPSIDED = 0.75

# At a load that holds, at most this share of decisions gets no verdict, unless a limit says otherwise.
USUAL_FAILURES = 0.05

# A remedy asks for the least of these multiples of the cases that would settle the question this often.
MULTIPLES = (2, 3, 5, 10, 20, 50, 100)
SETTLES = 0.85
