"""The outputs of `run`: the verdict, the HTML report and the results directory."""
