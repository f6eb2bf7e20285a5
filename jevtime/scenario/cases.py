from jevtime.cases.loading import load_cases as load_cases
