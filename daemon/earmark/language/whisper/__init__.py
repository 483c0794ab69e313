"""Whisper, cut down to one question: which language is this?"""
