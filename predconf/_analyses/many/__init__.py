"""This package draws the conclusions of many predictions from one corrected confound model.

They are the columns of a screen, or the regions of a map. A "probe" is one of them, or the mean of
several, which is fitted as an ordinary analysis so that the checks can run on it.
"""
