"""Scoring an outlined nodule as benign or malignant."""
