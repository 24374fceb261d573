"""One run from data to a result: training, scores beside controls, answers, report and folder."""
